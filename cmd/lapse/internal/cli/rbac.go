package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/offline"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/rules"
	"github.com/kube-lapse/lapse/decide"
)

type rbacCommand struct {
	*cobra.Command
	kube   *kube
	format *format
	paths  *[]string
	name   string

	verbs rules.Needs
	parts []string // of the role's name
	notes []string
}

func newRBACCommand() *cobra.Command {
	c := &rbacCommand{verbs: rules.Needs{}, Command: &cobra.Command{
		Use:   "rbac (-f FILE | KIND...)",
		Short: "Print the smallest ClusterRole that lets lapse run policies or expire resources",
		Long: `Print the smallest ClusterRole that lets lapse run the policies, or serve the TTL label on the resources.
It applies to lapse by aggregation, with no binding. A cluster is needed only for custom resources whose CRD is not given.`,
		Example: `  lapse rbac jobs configmaps | kubectl apply -f -
  lapse rbac -f policy.yaml`,
	}}
	c.kube, c.format, c.paths = newKube(c.Command), addFormat(c.Command, "json", "yaml"), addFiles(c.Command, "policies")
	c.Flags().StringVar(&c.name, "name", "", "the role's name (default: one made from the policies and resources)")
	c.ValidArgsFunction = c.kube.completeResources
	c.RunE = func(_ *cobra.Command, args []string) error { return c.run(args) }
	return c.Command
}

func (c *rbacCommand) run(args []string) error {
	if c.Flags().Changed("filename") {
		if err := c.addPolicies(); err != nil {
			return err
		}
	}
	for _, text := range splitKinds(args) {
		resource, err := c.kube.resolve(c.Context(), text)
		if err != nil {
			return err
		}
		c.verbs[resource.GroupResource()] = decide.AllVerbs
		c.parts = append(c.parts, "for-"+resource.String())
	}
	if len(c.verbs) == 0 {
		return errors.New("name resources, as in jobs configmaps, or give -f a policy")
	} else if problems := rest.IsValidPathSegmentName(c.name); len(problems) > 0 {
		return fmt.Errorf("--name is %q: it %s", c.name, problems[0])
	}
	c.addCascades()
	printNotes(c.Command, c.notes)
	c.format.name = cmp.Or(c.format.name, "yaml")
	return printValue(c.OutOrStdout(), c.format, c.role())
}

// addCascades sees to what Kubernetes deletes along with the role's objects, since lapse can honour a protection only
// on what it may list. The right to list Secrets is never added unasked.
func (c *rbacCommand) addCascades() {
	deletes := func(name string) bool { return c.verbs[schema.ParseGroupResource(name)].Has(decide.Delete) }
	for name, along := range map[string][]string{
		"persistentvolumeclaims": {"persistentvolumes"},
		"services":               {"endpoints", "endpointslices.discovery.k8s.io", "ipaddresses.networking.k8s.io"},
		"volumesnapshots.snapshot.storage.k8s.io": {"volumesnapshotcontents.snapshot.storage.k8s.io"},
	} {
		for _, other := range along {
			if deletes(name) {
				c.verbs[schema.ParseGroupResource(other)] |= decide.VerbsToRead
			}
		}
	}
	if deletes("namespaces") {
		c.notes = append(c.notes, "a protected object keeps its Namespace only if lapse may list its resource: "+
			"also set the chart's presets.readEverything, or apply deploy/chart/presets/read-everything.yaml; both include Secrets")
	} else if deletes("serviceaccounts") && !c.verbs[schema.GroupResource{Resource: "secrets"}].Has(decide.List) {
		c.notes = append(c.notes, "a protected token keeps its ServiceAccount only if lapse may list Secrets: the chart's presets.readSecrets grants that")
	}
}

func (c *rbacCommand) addPolicies() error {
	files, drafts, err := readDrafts(c.Command, *c.paths, c.kube.contextNamespace(), time.Now())
	if err != nil {
		return err
	}
	drafts = slices.DeleteFunc(drafts, func(draft offline.Draft) bool { return draft.Policy == nil })
	served, unserved := c.served(files, drafts)
	for _, draft := range drafts {
		rule := files.Bind(draft, served, offline.Error)
		if rule == nil {
			continue
		}
		c.parts = append(c.parts, "policy-"+strings.ReplaceAll(draft.Document.Key().Path, "/", "."))
		for _, resource := range rule.Resources {
			c.verbs[resource.GroupResource()] |= rule.Verbs | decide.Watch // without watch it would list at every tick
		}
		c.addLookups(draft)
	}
	if err = reportFindings(c.Command, files); unserved != nil {
		printNotes(c.Command, []string{"only Kubernetes' own resources and the CRDs of -f are known, as " + unserved.Error()})
	}
	return err
}

// served asks the cluster only if a policy names what is not known without it. The error is that of asking.
func (c *rbacCommand) served(files *offline.Files, drafts []offline.Draft) ([]*decide.Resource, error) {
	known := offline.Resources(files.Objects)
	if !slices.ContainsFunc(drafts, func(draft offline.Draft) bool {
		rule, err := draft.Policy.Rule(known)
		return errors.Is(err, decide.ErrNotServed) || err == nil && len(rule.Notes) > 0
	}) {
		return known, nil
	}
	served, err := c.kube.discover(c.Context())
	for _, resource := range known {
		if !slices.ContainsFunc(served, func(other *decide.Resource) bool { return other.GroupResource() == resource.GroupResource() }) {
			served = append(served, resource)
		}
	}
	return served, err
}

func (c *rbacCommand) addLookups(draft offline.Draft) {
	lookups, complete := draft.Policy.Lookups()
	for _, query := range lookups {
		resource, verb := query.GroupResource(), decide.List
		if query.Name != "" {
			resource.Resource, verb = strings.TrimSuffix(resource.Resource+"/"+query.Subresource, "/"), decide.Get
		}
		c.verbs[resource] |= verb
	}
	if !complete {
		c.notes = append(c.notes, fmt.Sprintf("%s looks up resources that its text does not name: add get or list on those", draft.Document.Key().Name()))
	}
}

func (c *rbacCommand) role() rbacv1.ClusterRole {
	slices.Sort(c.parts)
	name := fmt.Sprintf("lapse:%.200s", strings.ReplaceAll(strings.Join(slices.Compact(c.parts), "+"), "+for-", "-"))
	return c.verbs.Role(cmp.Or(c.name, name), true)
}
