package bench

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kube-lapse/lapse/bench/internal/report"
	"github.com/kube-lapse/lapse/bench/internal/sizing"
)

func newSizeCommand() *cobra.Command {
	var load sizing.Load
	var files []string
	var results string
	var asJSON bool
	command := &cobra.Command{
		Use:     "size --objects N --deletes-per-second R [-f policies.yaml]",
		Short:   "Recommend memory, rate, burst and workers from measured figures",
		Example: "  lapse-bench size --objects 250000 --deletes-per-second 50 -f policies.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			for _, path := range files {
				if err := load.AddPolicies(path, command.InOrStdin()); err != nil {
					return err
				}
			}
			measured, err := sizing.Recorded()
			if results != "" {
				measured, err = report.Load(results)
			}
			if err != nil {
				return err
			}
			advice, err := sizing.Recommend(measured, load)
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(command.OutOrStdout()).Encode(advice)
			}
			_, err = fmt.Fprint(command.OutOrStdout(), advice)
			return err
		},
	}
	flags := command.Flags()
	flags.IntVar(&load.Objects, "objects", 0, "objects that have the TTL label or that a policy matches, at the peak")
	flags.Float64Var(&load.DeletesPerSecond, "deletes-per-second", 0, "objects that expire in a busy second")
	flags.StringArrayVarP(&files, "filename", "f", nil, "a file with policies of any format, or - for standard input; repeat the flag for more")
	flags.StringVar(&results, "results", "", "the results.json of your own run (default: the figures in docs/performance.md)")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	cobra.CheckErr(command.MarkFlagRequired("objects"))
	cobra.CheckErr(command.MarkFlagRequired("deletes-per-second"))
	return command
}
