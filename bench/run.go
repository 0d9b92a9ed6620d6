package bench

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-lapse/lapse/bench/internal/report"
	"github.com/kube-lapse/lapse/bench/internal/scenario"
)

const (
	maxRepeats = 100
	maxScale   = 10
)

type runFlags struct {
	scenario.Config
	scenarios                []string
	kubeconfig, context, out string
}

func newRunCommand() *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "run",
		Short: "Run the scenarios, and write their figures as JSON, a table and plots",
		Long:  "Run the scenarios, on a throwaway control plane unless --context names a cluster.\n\n" + scenario.Help(),
		Example: `  lapse-bench run --scenarios lone,burst
  lapse-bench run --context staging --scale 0.1
  lapse-bench run --context staging --external`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&f.scenarios, "scenarios", nil, "the scenarios to run (default: all that can run there)")
	flags.IntVar(&f.Repeats, "repeats", 5, "runs of which each figure is the median")
	flags.Float64Var(&f.Scale, "scale", 1, "multiplies the numbers of objects and the lengths of waits")
	flags.StringVar(&f.out, "out", "lapse-bench-results", "the folder for results.json, results.txt and the plots")
	flags.StringVar(&f.context, "context", "", "the kubeconfig context of a real cluster; the current one is never assumed")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig file that has --context (default: $KUBECONFIG or ~/.kube/config)")
	flags.StringVar(&f.Site.Lapse, "lapse", "", "the lapse binary (default: the one beside lapse-bench, else on the PATH)")
	flags.BoolVar(&f.Site.External, "external", false, "start no lapse, and measure the controller that already serves the TTL label")
	flags.IntVar(&f.Site.PID, "pid", 0, "the external controller's process, if it is on this machine, for its memory and CPU")
	return command
}

func (f *runFlags) run(command *cobra.Command, _ []string) error {
	f.Site.Progress = command.ErrOrStderr()
	if err := f.complete(command); err != nil {
		return err
	}
	chosen, err := scenario.Choose(f.scenarios, f.Config)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(f.out, 0o750); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	results := report.New(f.Scale)
	err = scenario.Run(command.Context(), chosen, f.Config, results)
	if len(results.Figures) == 0 {
		return err
	}
	// What was measured before a failure or an interrupt is worth keeping.
	command.PrintErrln("Writing the results to", f.out)
	return errors.Join(err, results.WriteTable(command.OutOrStdout()), results.Save(f.out))
}

func (f *runFlags) complete(command *cobra.Command) (err error) {
	switch named := command.Flags().Changed("context") || f.kubeconfig != "" || f.Site.External; {
	case f.Repeats < 1 || f.Repeats > maxRepeats:
		return fmt.Errorf("--repeats is %d: give 1 to %d", f.Repeats, maxRepeats)
	case !(f.Scale > 0 && f.Scale <= maxScale):
		return fmt.Errorf("--scale is %v: give more than 0, and at most %d", f.Scale, maxScale)
	case named && strings.TrimSpace(f.context) == "":
		return errors.New("a real cluster must be named: give --context")
	case f.Site.PID != 0 && !f.Site.External:
		return errors.New("--pid needs --external")
	case named:
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		rules.ExplicitPath, rules.MigrationRules = f.kubeconfig, nil
		stored, err := rules.Load()
		if err == nil {
			f.Site.REST, err = clientcmd.NewNonInteractiveClientConfig(*stored, f.context, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
		}
		if err != nil {
			return fmt.Errorf("cannot use the context %q: %w", f.context, err)
		}
	}
	if f.Site.External {
		return nil
	}
	self, _ := os.Executable() // without it, the PATH is left
	beside, _ := exec.LookPath(filepath.Join(filepath.Dir(self), "lapse"))
	if f.Site.Lapse, err = exec.LookPath(cmp.Or(f.Site.Lapse, beside, "lapse")); err != nil {
		return fmt.Errorf("%w; build lapse with \"make build\", or give its path with --lapse", err)
	}
	return nil
}
