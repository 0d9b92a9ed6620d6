package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/offline"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

type validateCommand struct {
	*cobra.Command
	format         *format
	inputs         *inputs
	objects        []string
	now, namespace string
	strict         bool
}

type validationReport struct {
	Valid      bool              `json:"valid"`
	Files      int               `json:"files"`
	PassedOver int               `json:"passedOver"`
	Policies   int               `json:"policies"`
	Labels     int               `json:"labels"`
	Findings   []offline.Finding `json:"findings"`
	Verdicts   []preview.Verdict `json:"verdicts,omitempty"`
}

func newValidateCommand() *cobra.Command {
	c := &validateCommand{Command: &cobra.Command{
		Use:   "validate -f FILE|DIR|-",
		Short: "Check policies and TTL labels in files, with no cluster",
		Long: `Check policies and TTL labels in files, with no cluster, and fail if any has an error.

With --objects it also prints what the policies and the labels make of those objects, under the default guards.`,
		Example: `  lapse validate -f manifests/
  helm template ./chart | lapse validate -f -
  lapse validate -f policy.yaml --objects jobs.yaml --now 2030-01-02T03:00:00Z`,
	}}
	c.format, c.inputs = addFormat(c.Command, "json", "yaml", "wide"), addFiles(c.Command, "manifests to check")
	c.Flags().StringSliceVar(&c.objects, "objects", nil, "objects to print the verdicts of, given as for -f")
	c.Flags().StringVar(&c.now, "now", "", "the time of the verdicts, as in 2030-01-02T03:04:05Z (default: the present)")
	c.Flags().StringVarP(&c.namespace, "namespace", "n", metav1.NamespaceDefault, "the namespace of the policies and objects that name none")
	c.Flags().BoolVar(&c.strict, "strict", false, "fail on warnings too")
	// Further paths are what a shell makes of -f *.yaml.
	c.RunE = func(_ *cobra.Command, args []string) error { return c.run(append(c.inputs.paths, args...)) }
	return c.Command
}

func (c *validateCommand) run(paths []string) error {
	now, err := time.Now(), cmp.Or(checkNamespace(c.namespace), offline.CheckExclude(c.inputs.exclude))
	if c.Flags().Changed("now") && err == nil {
		now, err = parseTime("--now", c.now)
	}
	switch {
	case err != nil:
		return err
	case len(paths)+len(c.objects) == 0:
		return errors.New("give -f a file, a folder, or - for standard input")
	case slices.Contains(paths, "-") && slices.Contains(c.objects, "-"):
		return errors.New("only one of -f and --objects can read standard input")
	}
	controller, err := defaultController("")
	if err != nil {
		return err
	}
	files, objects := offline.Read(paths, c.inputs.exclude, c.InOrStdin()), offline.Read(c.objects, c.inputs.exclude, c.InOrStdin())
	cluster := objects.Cluster(offline.Resources(slices.Concat(files.Objects, objects.Objects)), c.namespace, now)
	drafts := files.Drafts(c.namespace, now)
	for _, draft := range drafts {
		if draft.Policy != nil {
			files.Bind(draft, cluster.Resources, &controller.Guards, offline.Warning)
		}
	}
	report := validationReport{Files: files.Count, Policies: countPolicies(drafts), Labels: files.CheckLabels(now)}
	files.Findings, report.PassedOver = append(files.Findings, objects.Findings...), files.PassedOver()+objects.PassedOver()
	report.Findings = append([]offline.Finding{}, files.Findings...)
	slices.SortStableFunc(report.Findings, func(a, b offline.Finding) int { return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line) })
	mistakes, warnings := files.Counted(offline.Error), files.Counted(offline.Warning)
	if report.Valid = mistakes == 0 && (warnings == 0 || !c.strict); mistakes == 0 && len(c.objects) > 0 {
		if report.Verdicts, err = c.judge(controller, cluster, drafts, now); err != nil {
			return err
		}
	}
	if err := c.print(report); err != nil || report.Valid {
		return err
	}
	return fmt.Errorf("the files have %s and %s", counted(mistakes, "error", "errors"), counted(warnings, "warning", "warnings"))
}

func (c *validateCommand) judge(controller preview.Controller, cluster *offline.Cluster, drafts []offline.Draft, now time.Time) (verdicts []preview.Verdict, err error) {
	controller.REST = cluster.REST()
	taken, err := preview.Take(c.Context(), preview.Config{Controller: controller, Drafts: previewOf(drafts), Now: now})
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Concat(cluster.Keys, cluster.Releases()) {
		explained, err := taken.Explain(c.Context(), preview.Question{Resource: key.Resource.GroupResource(), Namespace: key.Namespace(), Name: key.Name()})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		explained.UID = "" // most are made up
		verdicts = append(verdicts, explained.Verdict)
	}
	printNotes(c.Command, taken.Notes())
	return verdicts, nil
}

func (c *validateCommand) print(report validationReport) error {
	if !c.format.forPeople() {
		return printValue(c.OutOrStdout(), c.format, report)
	}
	out := newPage(c.OutOrStdout())
	for _, finding := range report.Findings {
		out.row(finding.String())
	}
	if report.Valid && report.Files > 0 {
		out.line("No errors in %s and %s of %s.", counted(report.Policies, "policy", "policies"), counted(report.Labels, "TTL label", "TTL labels"), counted(report.Files, "file", "files"))
	}
	if report.PassedOver > 0 {
		out.line("%s", describePassedOver(report.PassedOver))
	}
	if len(report.Verdicts) > 0 {
		out.row("NAMESPACE", "OBJECT", "REASON", "DEADLINE", "RULE", "DETAIL")
	}
	for _, v := range report.Verdicts {
		out.row(cmp.Or(v.Namespace, "-"), v.Resource+"/"+v.Name, string(v.Reason), preview.Stamp(v.Deadline), cmp.Or(v.Rule, "-"), cmp.Or(v.Detail, v.SoonerThanKyverno, "-"))
	}
	return out.flush()
}

// parseTime takes RFC 3339, and the instants of the TTL label.
func parseTime(flag, text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	if at, isInstant := decide.ParseInstant(text); isInstant {
		return at, nil
	} else if at, err := time.Parse(time.RFC3339, strings.ToUpper(text)); err == nil && at.Unix() > 0 {
		return at, nil
	}
	return time.Time{}, fmt.Errorf("%s is %q: write a time with its zone, as in 2030-01-02T03:04:05Z, or a date, which is in UTC", flag, text)
}
