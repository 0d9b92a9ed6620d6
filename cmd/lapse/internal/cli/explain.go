package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/restore"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/review"
	"github.com/kube-lapse/lapse/decide"
)

type explainCommand struct {
	*cobra.Command
	kube    *kube
	format  *format
	archive string
}

// explanation has only the verdict, the changes and the deletions if the object is gone.
type explanation struct {
	review.Account
	Gone bool `json:"gone,omitempty"`
	// Archived are the deletions of objects of that name, oldest first.
	Archived []restore.Entry `json:"archived,omitempty"`
}

func newExplainCommand() *cobra.Command {
	c := &explainCommand{Command: &cobra.Command{
		Use:   "explain KIND/NAME",
		Short: "Say why an object goes, stays or went",
		Long:  "Show every rule and guard that bears on an object, the verdict, the deadline, and what would change it.",
		Example: `  lapse explain deploy/web -n previews
  lapse explain job/smoke-test --archive s3://lapse/ci -o json`,
	}}
	c.kube, c.format = newKube(c.Command).withController(c.Command), addFormat(c.Command, "json", "yaml", "wide")
	c.Flags().StringVar(&c.archive, "archive", "", "the controller's archive, to answer for an object that is gone")
	c.ValidArgsFunction = c.kube.completeObjects
	c.RunE = func(_ *cobra.Command, args []string) error { return c.run(args) }
	return c.Command
}

func (c *explainCommand) run(args []string) error {
	kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	if kind == "" || name == "" || len(rest.IsValidPathSegmentName(name)) > 0 {
		return errors.New("name one object as KIND/NAME, such as deploy/web")
	}
	resource, err := c.kube.resolve(c.Context(), kind)
	if err != nil {
		return err
	}
	namespace, err := c.kube.namespace()
	if err != nil {
		return err
	}
	answer, err := c.explainLive(resource, namespace, name)
	if c.Flags().Changed("archive") {
		answer, err = c.addArchived(answer, err, restore.Query{Namespace: namespace, Resource: resource, Name: name})
	} else if apierrors.IsNotFound(err) {
		err = fmt.Errorf("%w%s: if lapse has deleted it, --archive or the audit trail says why", err, inNamespace(resource, namespace))
	}
	if err != nil {
		return err
	}
	if !c.format.forPeople() {
		return printValue(c.OutOrStdout(), c.format, answer)
	}
	return printExplanation(newPage(c.OutOrStdout()), answer, c.kube.now())
}

func inNamespace(resource *decide.Resource, namespace string) string {
	if !resource.Namespaced || namespace == "" {
		return ""
	}
	return " in the namespace " + namespace
}

func (c *explainCommand) explainLive(resource *decide.Resource, namespace, name string) (answer explanation, err error) {
	read, stop := showProgress("Read %d labelled objects so far, with policies and protections")
	defer stop()
	advisor, err := c.kube.advisor(read)
	if err == nil {
		answer.Account, err = advisor.Account(c.Context(), resource, namespace, name)
	}
	return answer, err
}

// addArchived answers from the archive alone if the cluster has given liveErr.
func (c *explainCommand) addArchived(answer explanation, liveErr error, query restore.Query) (_ explanation, err error) {
	if answer.Archived, _, err = findEntries(c.Command, c.archive, query); err != nil || liveErr == nil {
		return answer, err
	} else if len(answer.Archived) == 0 {
		return answer, fmt.Errorf("%w%s, and the archive has no entry for it: lapse has not deleted it, it went with an owner, or its entry has expired",
			liveErr, inNamespace(query.Resource, query.Namespace))
	}
	last := answer.Archived[len(answer.Archived)-1]
	answer.Gone, answer.Explanation = true, &preview.Explanation{Verdict: preview.Verdict{
		Resource: last.Resource, Namespace: last.Namespace, Name: last.Name, UID: string(last.UID),
		Reason: decide.Reason(last.Reason), Rule: last.Rule, Deadline: last.Deadline, Detail: "lapse deleted it at " + preview.Stamp(last.Time) + howDeleted(last),
	}}
	if !last.Omitted || last.Part != "" {
		answer.Changes = []string{fmt.Sprintf(`"lapse restore --archive %s %s" brings it back`, c.archive, answer.Spelling())}
	}
	if !apierrors.IsNotFound(liveErr) {
		answer.Notes = []string{"whether it is still gone is not known: " + liveErr.Error()}
	}
	return answer, nil
}

func howDeleted(entry restore.Entry) string {
	switch {
	case entry.With != "":
		return " with its Namespace"
	case entry.TTL != "":
		return fmt.Sprintf(" for its TTL %q", entry.TTL)
	default:
		return fmt.Sprintf(" under generation %d of the policy", entry.Generation)
	}
}

func printExplanation(out page, e explanation, now time.Time) error {
	out.row("Object:", e.Spelling())
	out.row("Verdict:", string(e.Reason)+": "+summary(e.Verdict, now))
	if e.Rule != "" {
		out.row("Rule:", e.Rule)
	}
	if !e.Deadline.IsZero() {
		out.row("Deadline:", preview.Stamp(e.Deadline))
	}
	if e.SoonerThanKyverno != "" {
		out.row("Kyverno:", e.SoonerThanKyverno)
	}
	out.section("Mistakes:", e.Mistakes)
	table := func(title string, count int, cells func(i int) []string) {
		for i := range count {
			if i == 0 {
				out.row()
				out.row(title)
			}
			row := slices.DeleteFunc(cells(i), func(cell string) bool { return cell == "" })
			row[0] = "  " + row[0]
			out.row(row...)
		}
	}
	table("Rules:", len(e.Rules), func(i int) []string {
		return []string{e.Rules[i].Rule, string(e.Rules[i].Reason), preview.Stamp(e.Rules[i].Deadline), e.Rules[i].Detail}
	})
	table("Guards:", len(e.Guards), func(i int) []string {
		if guard := e.Guards[i]; guard.Keeps {
			return []string{string(guard.Guard), "keeps it: " + guard.Detail}
		}
		return []string{string(e.Guards[i].Guard), "no"}
	})
	for _, group := range []struct {
		title   string
		members []preview.Member
	}{{"Members:", e.Members}, {"Left behind:", e.LeftBehind}} {
		table(group.title, len(group.members), func(i int) []string {
			return []string{group.members[i].String(), cmp.Or(group.members[i].Namespace, "-"), group.members[i].Detail}
		})
	}
	table("Events:", len(e.Events), func(i int) []string {
		return []string{preview.Stamp(e.Events[i].Time), e.Events[i].Reason, e.Events[i].Message}
	})
	table("Archived:", len(e.Archived), func(i int) []string {
		return []string{preview.Stamp(e.Archived[i].Time), e.Archived[i].Rule, strings.TrimSpace(howDeleted(e.Archived[i]))}
	})
	out.section("What would change it:", e.Changes)
	out.section("Notes:", e.Notes)
	return out.flush()
}

func summary(verdict preview.Verdict, now time.Time) string {
	if verdict.Deletes {
		return "it goes " + verdict.When(now)
	}
	return verdict.Detail
}
