package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

type planCommand struct {
	*cobra.Command
	kube   *kube
	format *format
	inputs *inputs
}

// planHead is all of a plan's JSON but its items.
type planHead struct {
	Time      time.Time      `json:"time"`
	Namespace string         `json:"namespace,omitempty"`
	Totals    preview.Totals `json:"totals"`
	Notes     []string       `json:"notes,omitempty"`
}

func newPlanCommand() *cobra.Command {
	c := &planCommand{Command: &cobra.Command{
		Use:   "plan [KIND...]",
		Short: "Show what goes when, and what is held back",
		Long: `Show what goes when and by which rule, and what is held back and why, if nothing changes. It writes nothing.

With -f it shows what those policies alone would do once applied, wherever they reach.`,
		Example: `  lapse plan -A
  lapse plan jobs -n ci -l suite=smoke -o wide
  lapse plan -f policy.yaml`,
	}}
	c.kube = newKube(c.Command).withController(c.Command).withSelection(c.Command)
	c.format, c.inputs = addFormat(c.Command, "json", "yaml", "wide"), addFiles(c.Command, "policies to preview")
	c.ValidArgsFunction = c.kube.completeResources
	c.RunE = func(_ *cobra.Command, args []string) error { return c.run(args) }
	return c.Command
}

func (c *planCommand) run(args []string) error {
	filter, err := c.filter(args)
	if err != nil {
		return err
	}
	var config preview.Config
	if config.Namespace, err = c.kube.namespace(); err != nil {
		return err
	}
	if c.Flags().Changed("filename") {
		if err := c.addDrafts(&config); err != nil {
			return err
		}
	}
	controller, notes, err := c.kube.controller(c.Context())
	if err != nil {
		return err
	}
	read, stop := showProgress("Read %d objects so far")
	config.Controller, config.Now, config.Read = controller, c.kube.now(), read
	plan, err := preview.MakePlan(c.Context(), config, filter)
	if stop(); err != nil {
		return err
	}
	head := planHead{config.Now.UTC().Truncate(time.Second), config.Namespace, plan.Totals(), slices.Concat(notes, haltNotes(controller), plan.Notes())}
	if c.format.forPeople() {
		err = printPlan(newPage(c.OutOrStdout()), plan, head, config.Now, c.format.wide())
	} else {
		err = printList(c.OutOrStdout(), c.format, head, plan.Verdicts())
	}
	printNotes(c.Command, head.Notes)
	return err
}

func (c *planCommand) filter(args []string) (filter preview.Filter, err error) {
	if filter.Selector, err = c.kube.labelSelector(); err != nil {
		return filter, err
	}
	for _, text := range splitKinds(args) {
		if strings.Contains(text, "/") {
			return filter, fmt.Errorf(`plan takes kinds: for one object, use "lapse explain %s"`, text)
		}
		resource, err := c.kube.resolve(c.Context(), text)
		if err != nil {
			return filter, err
		}
		filter.Resources = append(filter.Resources, resource.GroupResource())
	}
	return filter, nil
}

// addDrafts also widens the plan to all that they reach, unless -n is given.
func (c *planCommand) addDrafts(config *preview.Config) error {
	_, drafts, err := readDrafts(c.Command, c.inputs, c.kube.contextNamespace(), time.Now())
	if err != nil {
		return err
	}
	config.Drafts = previewOf(drafts)
	var reached []string
	for _, draft := range drafts {
		if draft.Policy != nil {
			reached = append(reached, draft.Document.Key().Namespace())
		}
	}
	slices.Sort(reached)
	switch reached = slices.Compact(reached); {
	case c.kube.allNamespaces:
	case *c.kube.Namespace != "":
		if slices.ContainsFunc(reached, func(name string) bool { return name != "" && name != config.Namespace }) {
			return errors.New("a policy of -f is in another namespace than -n: leave -n out")
		}
	case len(reached) == 1:
		config.Namespace = reached[0]
	default:
		config.Namespace = ""
	}
	return nil
}

// waitsQuietly reports whether a kept object is only counted, unless the table is wide: no deadline is held back there.
func waitsQuietly(verdict preview.Verdict) bool {
	return verdict.Reason == decide.ConditionFalse || verdict.Reason == decide.NotFinished || verdict.Reason == decide.Inherited
}
