package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/review"
	"github.com/kube-lapse/lapse/decide"
)

type planCommand struct {
	*cobra.Command
	kube   *kube
	format *format
	inputs *inputs
	within string
	filter preview.Filter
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
  lapse plan --namespace-selector team=shop --within 24h -o markdown
  lapse plan -A --held
  lapse plan -f policy.yaml`,
	}}
	c.kube = newKube(c.Command).withController(c.Command).withSelection(c.Command)
	c.format, c.inputs = addFormat(c.Command, "json", "yaml", "wide", "markdown"), addFiles(c.Command, "policies to preview")
	c.Flags().StringVar(&c.within, "within", "", "only what goes within this long, as in 24h")
	c.Flags().StringVar(&c.filter.NamespaceSelector, "namespace-selector", "", "only the Namespaces with these labels, and the objects in them; implies -A")
	c.Flags().BoolVar(&c.filter.Along, "along", false, "also what no rule concerns, but goes along with an owner, a release or a Namespace")
	c.Flags().BoolVar(&c.filter.Held, "held", false, "only what protections hold back, and since when")
	c.MarkFlagsMutuallyExclusive("within", "held")
	c.ValidArgsFunction = c.kube.completeResources
	c.RunE = func(_ *cobra.Command, args []string) error { return c.run(args) }
	return c.Command
}

func (c *planCommand) run(args []string) (err error) {
	clusterScoped, err := c.readFilter(args)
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
	read, stop := showProgress("Read %d objects so far")
	defer stop()
	advisor, err := c.kube.advisor(read)
	if err == nil {
		_, err = advisor.Controller(c.Context())
	}
	if err != nil {
		return err
	}
	head := planHead{Namespace: config.Namespace}
	if config.Namespace != "" && len(clusterScoped) > 0 {
		config.Namespace = c.widen(advisor, clusterScoped, &head)
	}
	verdicts, now, err := advisor.Plan(c.Context(), config.Namespace, config.Drafts, c.filter)
	if stop(); err != nil {
		return err
	}
	head.Time, head.Totals, head.Notes = now.UTC().Truncate(time.Second), preview.Count(verdicts, now), slices.Concat(head.Notes, advisor.Halts().Notes(), advisor.Notes())
	view := planView{planHead: head, now: now, wide: c.format.wide(), held: c.filter.Held, within: strings.TrimSpace(c.within), selector: c.filter.NamespaceSelector}
	switch {
	case c.format.name == "markdown":
		err = printMarkdown(c.OutOrStdout(), verdicts, view)
	case c.format.forPeople():
		err = printPlan(newPage(c.OutOrStdout()), verdicts, view)
	default:
		err = printList(c.OutOrStdout(), c.format, head, verdicts)
	}
	printNotes(c.Command, head.Notes)
	return err
}

// widen returns the namespace to read. As in kubectl, none narrows cluster-scoped kinds, if the user may list those.
func (c *planCommand) widen(advisor *review.Advisor, clusterScoped []*decide.Resource, head *planHead) (namespace string) {
	for _, resource := range clusterScoped {
		if !advisor.May(c.Context(), authorizationv1.ResourceAttributes{Verb: "list", Group: resource.Group, Resource: resource.Resource}) {
			head.Notes = append(head.Notes, fmt.Sprintf("you may not list %s, so this is about the namespace %s alone", resource, head.Namespace))
			return head.Namespace
		}
	}
	if c.filter.Namespace = head.Namespace; len(clusterScoped) == len(c.filter.Resources) {
		head.Namespace = ""
	}
	return ""
}

// readFilter also returns the kinds among the arguments that are cluster-scoped.
func (c *planCommand) readFilter(args []string) (clusterScoped []*decide.Resource, err error) {
	if _, err = c.kube.labelSelector(); err != nil {
		return nil, err
	}
	if c.filter.Selector = c.kube.selector; c.Flags().Changed("namespace-selector") {
		// An unset variable in a script must not send one team the plan of all.
		if _, err := parseSelector(c.filter.NamespaceSelector); err != nil {
			return nil, fmt.Errorf("--namespace-selector: %w", err)
		}
		c.kube.allNamespaces = c.kube.allNamespaces || *c.kube.Namespace == ""
	}
	if c.Flags().Changed("within") {
		span, err := parseSpan("--within", c.within)
		if c.filter.Within = &span; err != nil {
			return nil, err
		}
	}
	for _, text := range splitKinds(args) {
		if strings.Contains(text, "/") {
			return nil, fmt.Errorf(`plan takes kinds: for one object, use "lapse explain %s"`, text)
		}
		resource, err := c.kube.resolve(c.Context(), text)
		if err != nil {
			return nil, err
		}
		if c.filter.Resources = append(c.filter.Resources, resource.GroupResource()); !resource.Namespaced {
			clusterScoped = append(clusterScoped, resource)
		}
	}
	return clusterScoped, nil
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
