package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/restore"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/archive"
)

const maxDamageShown = 10

type restoreCommand struct {
	*cobra.Command
	kube                 *kube
	format               *format
	archive, rule, since string
	list, dryRun         bool
}

// tally is all of the JSON of a restore or a list but its items.
type tally struct {
	Count  int  `json:"count"`
	DryRun bool `json:"dryRun,omitempty"`
	// Unprotect is the command that ends the protections that the restore has given.
	Unprotect string `json:"unprotect,omitempty"`
}

func newRestoreCommand() *cobra.Command {
	c := &restoreCommand{Command: &cobra.Command{
		Use:   "restore --archive DIR|s3://BUCKET (KIND/NAME... | [KIND] --rule RULE --since TIME | --list)",
		Short: "Create deleted objects again from the archive",
		Long: `Create deleted objects again from the archive, each in its last version, with its dependents or a Namespace's contents.
They come back protected, so that they do not go again. An object that exists is changed only in a Namespace that is restored.

The data in volumes is not archived.`,
		Example: `  lapse restore --archive /var/lib/lapse --list -A
  lapse restore --archive /var/lib/lapse configmap/settings -n ci
  lapse restore --archive s3://lapse/ci --rule ClusterExpiryPolicy/old-jobs --since 2h -A`,
	}}
	c.kube, c.format = newKube(c.Command).withSelection(c.Command), addFormat(c.Command, "json", "yaml", "wide")
	c.Flags().StringVar(&c.archive, "archive", "", "the folder or s3://bucket/prefix of the controller's --archive")
	c.Flags().StringVar(&c.rule, "rule", "", "only what this rule deleted: ttl-label, or a policy's name")
	c.Flags().StringVar(&c.since, "since", "", "only what was deleted within this long, or since this time")
	c.Flags().BoolVar(&c.list, "list", false, "list the entries, and restore nothing")
	c.Flags().BoolVar(&c.dryRun, "dry-run", false, "show what would come back, and change nothing")
	c.ValidArgsFunction = c.kube.completeResources
	c.RunE = func(_ *cobra.Command, args []string) error { return c.run(args) }
	return c.Command
}

func (c *restoreCommand) run(args []string) error {
	queries, err := c.queries(args)
	if err != nil {
		return err
	}
	var entries []restore.Entry
	var damage error
	for _, query := range queries {
		found, damaged, err := findEntries(c.Command, c.archive, query)
		if err != nil {
			return err
		} else if len(found) == 0 && (!c.list || query.Name != "") {
			return nothingFound(query)
		}
		entries, damage = append(entries, found...), errors.Join(damage, damaged)
	}
	if c.list {
		return errors.Join(c.printEntries(entries, queries[0].Namespace), damage)
	}
	slices.SortStableFunc(entries, func(a, b restore.Entry) int { return a.Time.Compare(b.Time) })
	return errors.Join(c.restore(entries), damage)
}

func (c *restoreCommand) queries(args []string) (queries []restore.Query, err error) {
	base, err := c.narrowing()
	if err != nil {
		return nil, err
	}
	if len(args) > 1 && !strings.Contains(args[0], "/") { // KIND NAME...
		for i := 1; i < len(args); i++ {
			args[i] = args[0] + "/" + args[i]
		}
		args = args[1:]
	}
	narrowed := c.list || base.Rule != "" || !base.Since.IsZero() || base.Selector != nil
	for _, arg := range args {
		query := base
		kind, name, _ := strings.Cut(arg, "/")
		if query.Resource, err = c.kube.resolve(c.Context(), kind); err != nil {
			return nil, err
		} else if query.Name = name; name != "" && query.Resource.Namespaced && c.kube.allNamespaces {
			return nil, errors.New("a name needs its namespace: use -n in the place of -A")
		}
		queries = append(queries, query)
	}
	if len(queries) == 0 {
		queries = append(queries, base)
	}
	if !narrowed && slices.ContainsFunc(queries, func(query restore.Query) bool { return query.Name == "" }) {
		return nil, errors.New("say what to restore, as KIND/NAME or with --rule or --since; --list shows what there is")
	}
	return queries, nil
}

// narrowing returns what the flags ask for.
func (c *restoreCommand) narrowing() (query restore.Query, err error) {
	// An unset variable in a script must not turn "only these" into "all".
	for _, flag := range []string{"rule", "since", "selector"} {
		if c.Flags().Changed(flag) && strings.TrimSpace(c.Flags().Lookup(flag).Value.String()) == "" {
			return query, fmt.Errorf("--%s is empty: give it a value, or leave it out", flag)
		}
	}
	query = restore.Query{Rule: strings.TrimSpace(c.rule), Bodies: !c.list}
	if c.kube.selector != "" {
		if query.Selector, err = c.kube.labelSelector(); err != nil {
			return query, err
		}
	}
	if span, spanErr := decide.ParseDuration(strings.TrimSpace(c.since)); spanErr == nil {
		query.Since = time.Now().Add(-span)
	} else if c.since != "" {
		if query.Since, err = parseTime("--since", c.since); err != nil {
			return query, fmt.Errorf("%w, or a duration such as 2h", err)
		}
	}
	query.Namespace, err = c.kube.namespace()
	return query, err
}

func openStored(ctx context.Context, location string) (*archive.Archive, error) {
	if strings.TrimSpace(location) == "" {
		return nil, errors.New("give --archive the folder or s3://bucket/prefix that the controller has")
	}
	return openArchive(ctx, location, false)
}

// findEntries returns damage if some entries cannot be read, and the others still answer the query.
func findEntries(command *cobra.Command, location string, query restore.Query) (entries []restore.Entry, damage, err error) {
	store, err := openStored(command.Context(), location)
	if err != nil {
		return nil, nil, err
	}
	bar := &progressBar{title: "Reading"}
	query.Begin, query.Read = bar.begin, bar.step
	entries, damaged, err := restore.Find(command.Context(), store, query)
	if bar.clear(); err != nil {
		return nil, nil, fmt.Errorf("the archive cannot be read: %w", err)
	}
	if damage = errors.Join(damaged[:min(len(damaged), maxDamageShown)]...); len(damaged) > maxDamageShown {
		damage = fmt.Errorf("%w\nand so for %d more", damage, len(damaged)-maxDamageShown)
	}
	if query.Name != "" || len(entries) == 0 {
		return entries, nil, damage
	}
	return entries, damage, nil
}

func nothingFound(query restore.Query) error {
	if query.Name != "" {
		return fmt.Errorf("the archive has no %s/%s%s: --list -A shows what it has", query.Resource, query.Name, inNamespace(query.Resource, query.Namespace))
	} else if query.Namespace != "" {
		return fmt.Errorf("the archive has no such entry in the namespace %s: add -A for all, and --list to look first", query.Namespace)
	}
	return errors.New("the archive has no such entry: --list -A shows what it has")
}

func (c *restoreCommand) printEntries(entries []restore.Entry, namespace string) error {
	if !c.format.forPeople() {
		return printList(c.OutOrStdout(), c.format, tally{Count: len(entries)}, slices.Values(entries))
	} else if len(entries) == 0 {
		c.PrintErrln(nothingFound(restore.Query{Namespace: namespace}))
		return nil
	}
	out, columns := newPage(c.OutOrStdout()), 5
	if c.format.wide() {
		columns = 7
	}
	out.row([]string{"DELETED", "NAMESPACE", "OBJECT", "RULE", "NOTE", "DEADLINE", "UID"}[:columns]...)
	for _, entry := range entries {
		note := strings.TrimSpace(howDeleted(entry))
		if entry.Omitted && entry.Part != "" {
			note = "without its records"
		} else if entry.Omitted {
			note = "not archived"
		}
		out.row([]string{preview.Stamp(entry.Time), cmp.Or(entry.Namespace, "-"), entry.Resource + "/" + entry.Name, entry.Rule, note, preview.Stamp(entry.Deadline), string(entry.UID)}[:columns]...)
	}
	return out.flush()
}

func (c *restoreCommand) restore(entries []restore.Entry) error {
	config, err := c.kube.rest()
	if err != nil {
		return err
	}
	client, clientErr := dynamic.NewForConfig(config)
	mapper, mapperErr := c.kube.ToRESTMapper()
	if err := cmp.Or(clientErr, mapperErr); err != nil {
		return err
	}
	var results []restore.Result
	var notes []string
	counts, bar, mark := map[restore.Outcome]int{}, &progressBar{title: "Restoring"}, restore.NewMark()
	restore.Restore(c.Context(), restore.Config{Client: client, Mapper: mapper, Mark: mark, DryRun: c.dryRun, Begin: bar.begin, Report: func(result restore.Result) {
		results, notes = append(results, result), append(notes, result.Gaps()...)
		if counts[result.Outcome]++; c.format.forPeople() {
			bar.clear()
			_, _ = fmt.Fprintln(c.OutOrStdout(), decide.Printable(c.describe(result))) // the work goes on without a reader
		}
		bar.step()
	}}, entries)
	bar.clear()
	total := tally{Count: len(results), DryRun: c.dryRun}
	if !c.dryRun {
		total.Unprotect = unprotectCommand(results, mark)
	}
	if !c.format.forPeople() {
		err = printList(c.OutOrStdout(), c.format, total, slices.Values(results))
	} else if total.Unprotect != "" {
		notes = append(notes, "what came back is protected, or is in a Namespace that is. This lets it expire again: "+total.Unprotect)
	}
	printNotes(c.Command, notes)
	if left := counts[restore.Failed] + counts[restore.Exists]; left > 0 {
		return fmt.Errorf("%s not restored", counted(left, "object was", "objects were"))
	}
	return cmp.Or(context.Cause(c.Context()), err)
}

func (c *restoreCommand) describe(result restore.Result) string {
	line := fmt.Sprintf("%s/%s %s", result.Resource, result.Name, result.Outcome)
	if c.kube.allNamespaces && result.Namespace != "" {
		line += " in " + result.Namespace
	}
	if c.dryRun {
		line += " (dry run)"
	}
	return strings.TrimSuffix(line+": "+result.Detail, ": ")
}

// unprotectCommand is empty if nothing was protected.
func unprotectCommand(results []restore.Result, mark string) string {
	resources, namespaces := sets.New[string](), sets.New[string]()
	for _, result := range results {
		if result.Protected {
			resources.Insert(result.Resource)
			namespaces.Insert(result.Namespace)
		}
	}
	command := fmt.Sprintf("lapse unprotect %s --restored %s", strings.Join(sets.List(resources), ","), mark)
	switch within := sets.List(namespaces.Delete("")); {
	case len(resources) == 0:
		return ""
	case len(within) > 1:
		return command + " -A"
	case len(within) == 1:
		return command + " -n " + within[0]
	default:
		return command
	}
}
