package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/util/retry"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

// edit is a merge patch of an object's metadata. A nil value removes its key.
type edit struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
	UID         types.UID          `json:"uid"`
	// Version is set for an edit that rests on what the object says now.
	Version string `json:"resourceVersion,omitempty"`
}

// amend makes the edit in memory.
func (e edit) amend(object *decide.Object) {
	merge := func(values map[string]string, changes map[string]*string) map[string]string {
		merged := map[string]string{}
		maps.Copy(merged, values)
		for key, value := range changes {
			if delete(merged, key); value != nil {
				merged[key] = *value
			}
		}
		return merged
	}
	object.Meta.Labels, object.Meta.Annotations = merge(object.Meta.Labels, e.Labels), merge(object.Meta.Annotations, e.Annotations)
	if body := (unstructured.Unstructured{Object: object.Body}); object.Body != nil {
		body.SetLabels(object.Meta.Labels)
		body.SetAnnotations(object.Meta.Annotations)
	}
}

// editor is what ttl, protect and unprotect share.
type editor struct {
	*cobra.Command
	kube   *kube
	dryRun string
	// partly lets the command change some objects though it fails for others.
	partly bool
	// rehearsing makes each write a dry run that prints nothing.
	rehearsing bool

	controller *preview.Controller
	previews   map[string]*preview.Preview // by namespace
	notes      []string
}

func newEditor(command *cobra.Command) *editor {
	e := &editor{Command: command, kube: newKube(command).withController(command).withSelection(command), previews: map[string]*preview.Preview{}}
	command.Flags().StringVar(&e.dryRun, "dry-run", "none", "server, to show the outcome and change nothing")
	command.Flags().Lookup("dry-run").NoOptDefVal = "server"
	command.ValidArgsFunction = e.kube.completeObjects
	return e
}

// each changes the objects. Several are first tried as dry runs, so that a command that fails changes nothing.
func (e *editor) each(args []string, change func(target) error) error {
	if !slices.Contains([]string{"none", "false", "true", "client", "server"}, e.dryRun) {
		return fmt.Errorf("--dry-run is %q: write --dry-run, or leave it out", e.dryRun)
	}
	infos, err := e.kube.objects(args)
	if err != nil {
		return err
	}
	var failure error
	if len(infos) > 1 && !e.isDryRun() && !e.partly {
		e.rehearsing = true
		if failure = changeAll(infos, change); failure != nil {
			failure = fmt.Errorf("%w\nnone of the %d objects was changed", failure, len(infos))
		}
		e.rehearsing = false
	}
	if failure == nil {
		failure = changeAll(infos, change)
	}
	for _, taken := range e.previews {
		e.notes = append(e.notes, taken.Notes()...)
	}
	printNotes(e.Command, e.notes)
	return failure
}

func (e *editor) isDryRun() bool { return e.dryRun != "none" && e.dryRun != "false" }

// changeAll goes on after an object's failure, and tries again if the object has changed meanwhile.
func changeAll(infos []*resource.Info, change func(target) error) error {
	var failures []error
	for _, info := range infos {
		if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			err := change(target{info, info.Object.(*unstructured.Unstructured)})
			if apierrors.IsConflict(err) {
				return cmp.Or(info.Get(), err)
			}
			return err
		}); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", target{info: info}, err))
		}
	}
	return errors.Join(failures...)
}

// target is an object as it was last read.
type target struct {
	info *resource.Info
	*unstructured.Unstructured
}

func (t target) String() string {
	return path.Join(t.info.Mapping.Resource.GroupResource().String(), t.info.Name)
}

// foresee returns the verdict that the object would have after the edit.
func (e *editor) foresee(t target, change edit) (preview.Verdict, error) {
	if e.controller == nil {
		controller, notes, err := e.kube.controller(e.Context())
		if err != nil {
			return preview.Verdict{}, err
		}
		e.controller, e.notes = &controller, slices.Concat(notes, haltNotes(controller))
	}
	name := t.info.Mapping.Resource.GroupResource()
	namespace := reach(t.info.Namespaced(), name.String(), t.info.Namespace, t.info.Name)
	if e.previews[namespace] == nil {
		taken, err := preview.Take(e.Context(), preview.Config{Controller: *e.controller, Namespace: namespace, Now: e.kube.now()})
		if err != nil {
			return preview.Verdict{}, err
		}
		e.previews[namespace] = taken
	}
	explained, err := e.previews[namespace].Explain(e.Context(), name, t.info.Namespace, t.info.Name, change.amend)
	if err != nil {
		return preview.Verdict{}, err
	}
	return explained.Unhalted, nil
}

// write makes the edit, and prints the outcome.
func (e *editor) write(t target, change edit, outcome string) error {
	change.UID = t.GetUID()
	patch, err := json.Marshal(map[string]edit{"metadata": change})
	if err != nil {
		return err
	}
	dry := e.isDryRun() || e.rehearsing
	if _, err := resource.NewHelper(t.info.Client, t.info.Mapping).DryRun(dry).WithFieldManager(decide.CommandManager).
		Patch(t.info.Namespace, t.info.Name, types.MergePatchType, patch, nil); err != nil || e.rehearsing {
		return err
	}
	if dry {
		outcome += " (dry run)"
	}
	if e.kube.allNamespaces && t.info.Namespaced() {
		outcome = "in " + t.info.Namespace + " " + outcome
	}
	_, err = fmt.Fprintln(e.OutOrStdout(), decide.Printable(t.String()+" "+outcome))
	return err
}

// inForce completes a sentence about an object.
func inForce(verdict preview.Verdict, now time.Time) string {
	switch {
	case verdict.Deletes:
		return fmt.Sprintf("goes %s, at %s, by %s", relative(verdict.Deadline, now), stamp(verdict.Deadline), verdict.Rule)
	case verdict.Reason == decide.NotMatched:
		return "has no deadline"
	case verdict.Deadline.IsZero():
		return fmt.Sprintf("is kept as %s: %s", verdict.Reason, verdict.Detail)
	default:
		return fmt.Sprintf("has the deadline %s by %s, but is kept as %s: %s", stamp(verdict.Deadline), verdict.Rule, verdict.Reason, verdict.Detail)
	}
}
