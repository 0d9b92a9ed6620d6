package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/offline"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

// inputs holds the values of -f and --exclude.
type inputs struct{ paths, exclude []string }

func addFiles(command *cobra.Command, usage string) *inputs {
	in := &inputs{}
	command.Flags().StringSliceVarP(&in.paths, "filename", "f", nil, usage+": a file, a folder with all that is below it, or - for standard input")
	command.Flags().StringSliceVar(&in.exclude, "exclude", nil, "files and folders to leave out of those folders, as in vendor or 'tests/**/bad-*.yaml'")
	command.Flags().BoolP("recursive", "R", true, "folders are always read whole")
	// These fail only for a flag that is not there.
	_ = command.Flags().MarkHidden("recursive")
	_ = command.MarkFlagFilename("filename", "yaml", "yml", "json")
	return in
}

func describePassedOver(count int) string {
	return fmt.Sprintf("Passed over %s: templates, patches, placeholders or no manifests.", counted(count, "file, whole or in part", "files, whole or in part"))
}

// readDrafts is for the commands that need sound policies. It prints the findings on standard error.
func readDrafts(command *cobra.Command, in *inputs, namespace string, now time.Time) (*offline.Files, []offline.Draft, error) {
	if err := offline.CheckExclude(in.exclude); err != nil {
		return nil, nil, err
	}
	files := offline.Read(in.paths, in.exclude, command.InOrStdin())
	drafts := files.Drafts(namespace, now)
	if files.PassedOver() > 0 {
		command.PrintErrln(describePassedOver(files.PassedOver()))
	}
	if err := reportFindings(command, files); err != nil {
		return nil, nil, err
	} else if countPolicies(drafts) == 0 {
		return nil, nil, errors.New("-f gives no policy that lapse runs: check each apiVersion and kind")
	}
	return files, drafts, nil
}

// reportFindings prints them on standard error, and takes them out.
func reportFindings(command *cobra.Command, files *offline.Files) error {
	for _, finding := range files.Findings {
		command.PrintErrln(decide.Printable(finding.String()))
	}
	count := files.Counted(offline.Error)
	if files.Findings = nil; count > 0 {
		return fmt.Errorf("the files have %s", counted(count, "error", "errors"))
	}
	return nil
}

func countPolicies(drafts []offline.Draft) (count int) {
	for _, draft := range drafts {
		if draft.Policy != nil {
			count++
		}
	}
	return count
}

func previewOf(drafts []offline.Draft) (sorted preview.Drafts) {
	for _, draft := range drafts {
		if draft.Policy != nil {
			sorted.Policies = append(sorted.Policies, draft.Compiled)
		} else {
			sorted.Exceptions = append(sorted.Exceptions, draft.Document)
		}
	}
	return sorted
}
