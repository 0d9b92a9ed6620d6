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

func addFiles(command *cobra.Command, usage string) *[]string {
	paths := command.Flags().StringSliceP("filename", "f", nil, usage+": a file, a folder with all that is below it, or - for standard input")
	command.Flags().BoolP("recursive", "R", true, "folders are always read whole")
	// These fail only for a flag that is not there.
	_ = command.Flags().MarkHidden("recursive")
	_ = command.MarkFlagFilename("filename", "yaml", "yml", "json")
	return paths
}

// readDrafts is for the commands that need sound policies. It prints the findings on standard error.
func readDrafts(command *cobra.Command, paths []string, namespace string, now time.Time) (*offline.Files, []offline.Draft, error) {
	files := offline.Read(paths, command.InOrStdin())
	drafts := files.Drafts(namespace, now)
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
