package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/offline"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/rules"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
)

type rbacCommand struct {
	*cobra.Command
	kube       *kube
	format     *format
	inputs     *inputs
	name, home string
	asRole     bool

	verbs rules.Needs
	// reach has the namespace of each policy, and an empty one for what needs the whole cluster.
	reach []string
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
  lapse rbac -f policy.yaml
  lapse rbac -f namespaced-policy.yaml --role`,
	}}
	c.kube, c.format, c.inputs = newKube(c.Command), addFormat(c.Command, "json", "yaml"), addFiles(c.Command, "policies")
	c.Flags().StringVar(&c.name, "name", "", "the role's name (default: one made from the policies and resources)")
	c.Flags().BoolVar(&c.asRole, "role", false, "print a Role and its binding, for the policies of one namespace")
	c.Flags().StringVar(&c.home, "lapse-namespace", "lapse", "the namespace of the ServiceAccount that --role binds")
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
		if resource.IsReleases() {
			c.addReleases()
		} else {
			c.verbs.Add(resource.GroupResource(), decide.AllVerbs)
		}
		c.parts, c.reach = append(c.parts, "for-"+resource.String()), append(c.reach, "")
	}
	if len(c.verbs) == 0 {
		return errors.New("name resources, as in jobs configmaps, or give -f a policy")
	} else if problems := rest.IsValidPathSegmentName(c.name); len(problems) > 0 {
		return fmt.Errorf("--name is %q: it %s", c.name, problems[0])
	}
	c.addCascades()
	return c.print()
}

func (c *rbacCommand) print() error {
	slices.Sort(c.parts)
	name := cmp.Or(c.name, fmt.Sprintf("lapse:%.200s", strings.ReplaceAll(strings.Join(slices.Compact(c.parts), "+"), "+for-", "-")))
	namespace := c.reach[0]
	roleWillDo := namespace != "" && len(slices.Compact(c.reach)) == 1
	if c.asRole && !roleWillDo {
		return errors.New("--role is for the namespaced policies of one namespace: labels and cluster policies need a ClusterRole")
	} else if roleWillDo && !c.asRole {
		c.notes = append(c.notes, fmt.Sprintf("a Role in %q would do, and --role prints that", namespace))
	}
	printNotes(c.Command, c.notes)
	if c.format.name = cmp.Or(c.format.name, "yaml"); !c.asRole {
		return printValue(c.OutOrStdout(), c.format, c.verbs.ClusterRole(name, true))
	}
	role, binding := c.verbs.Role(namespace, name, serviceaccount.MakeUsername(c.home, "lapse"))
	return printValue(c.OutOrStdout(), c.format, metav1.List{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: []runtime.RawExtension{{Object: &role}, {Object: &binding}},
	})
}

// addCascades sees to what Kubernetes deletes along with the role's objects, since lapse can honour a protection only
// on what it may list. The right to list Secrets is never added unasked.
func (c *rbacCommand) addCascades() {
	deletes := func(name string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(c.verbs)), func(need rules.Need) bool { return need.String() == name && c.verbs[need].Has(decide.Delete) })
	}
	for name, along := range map[string][]string{
		"persistentvolumeclaims": {"persistentvolumes"},
		"services":               {"endpoints", "endpointslices.discovery.k8s.io", "ipaddresses.networking.k8s.io"},
		"volumesnapshots.snapshot.storage.k8s.io": {"volumesnapshotcontents.snapshot.storage.k8s.io"},
	} {
		for _, other := range along {
			if deletes(name) {
				c.verbs.Add(schema.ParseGroupResource(other), decide.VerbsToRead)
			}
		}
	}
	if deletes("namespaces") {
		c.notes = append(c.notes, "a protected object keeps its Namespace only if lapse may list its resource: "+
			"also set the chart's presets.readEverything, or apply deploy/chart/presets/read-everything.yaml; both include Secrets")
	} else if deletes("serviceaccounts") && !c.verbs[rules.Need{GroupResource: schema.GroupResource{Resource: "secrets"}}].Has(decide.List) {
		c.notes = append(c.notes, "a protected token keeps its ServiceAccount only if lapse may list Secrets: the chart's presets.readSecrets grants that")
	}
}

func (c *rbacCommand) addPolicies() error {
	files, drafts, err := readDrafts(c.Command, c.inputs, c.kube.contextNamespace(), time.Now())
	if err != nil {
		return err
	}
	drafts = slices.DeleteFunc(drafts, func(draft offline.Draft) bool { return draft.Policy == nil })
	served, unserved := c.served(files, drafts)
	for _, draft := range drafts {
		rule := files.Bind(draft, served, &decide.Guards{}, offline.Error)
		if rule == nil {
			continue
		}
		c.parts = append(c.parts, "policy-"+strings.ReplaceAll(draft.Document.Key().Path, "/", "."))
		for _, resource := range rule.Resources {
			if resource.IsReleases() {
				c.addReleases()
				continue
			}
			c.verbs.Add(resource.GroupResource(), decide.VerbsToRead) // without watch it would list at every tick
			c.verbs.Add(resource.GroupResource(), rule.Verbs, rule.Names[resource]...)
		}
		c.reach = append(c.reach, rule.Namespace)
		c.addFollowed(rule)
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
		rule, err := draft.Policy.Rule(decide.WithReleases(known))
		return errors.Is(err, decide.ErrNotServed) || err == nil && (len(rule.Notes) > 0 || rule.From == decide.FromUnused)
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

// addReleases adds what most charts are made of, and the right to make a lock.
func (c *rbacCommand) addReleases() {
	for _, resource := range helm.Usual() {
		c.verbs.Add(resource, decide.AllVerbs)
	}
	c.verbs.Add(schema.GroupResource{Resource: "secrets"}, decide.Create)
	c.verbs.Add(schema.GroupResource{Group: "apps", Resource: "replicasets"}, decide.Get)
	c.notes = append(c.notes, "a release with a member of another kind stays until lapse may get and delete that: name those kinds too")
}

// addFollowed adds what shows a use or a rollout. That is watched in the whole cluster, for a namespaced policy too.
func (c *rbacCommand) addFollowed(rule *decide.Rule) {
	for _, resource := range rule.Follows {
		c.verbs.Add(resource.GroupResource(), decide.VerbsToRead)
		c.reach = append(c.reach, "")
	}
	const note = "any custom resource can hold a use, so from: Unused waits while lapse may not read one: print this role again after each new CRD, or set the chart's presets.readEverything"
	if rule.From == decide.FromUnused && !slices.Contains(c.notes, note) {
		c.notes = append(c.notes, note)
	}
}

func (c *rbacCommand) addLookups(draft offline.Draft) {
	lookups, complete := draft.Policy.Lookups()
	for _, query := range lookups {
		resource, verb := query.GroupResource(), decide.List
		if query.Name != "" {
			resource.Resource, verb = strings.TrimSuffix(resource.Resource+"/"+query.Subresource, "/"), decide.Get
		}
		c.verbs.Add(resource, verb)
	}
	if !complete {
		c.notes = append(c.notes, fmt.Sprintf("%s looks up resources that its text does not name: add get or list on those", draft.Document.Key().Name()))
	}
}
