package offline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/rules"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/kyverno"
	"github.com/kube-lapse/lapse/decide/manifest"
	"github.com/kube-lapse/lapse/decide/policy"
)

// Draft is a policy or a PolicyException of a file, as it would be if it were applied now.
type Draft struct {
	Source *manifest.Object
	// Compiled has nothing but the Document of an exception.
	*rules.Compiled
}

// Drafts returns those that have no mistake, and adds findings for the others. namespace is for those that name none.
func (f *Files) Drafts(namespace string, now time.Time) (drafts []Draft) {
	kinds := slices.DeleteFunc(Resources(nil), func(r *decide.Resource) bool {
		return !policy.Is(r.GroupResource()) && !kyverno.IsExceptions(r.GroupResource())
	})
	var exceptions []*decide.Document
	seen := map[string]*manifest.Object{}
	for _, object := range f.Objects {
		resource := f.kindOf(object, kinds)
		if resource == nil {
			continue
		}
		before := len(f.Findings)
		document := f.asApplied(object, resource, namespace, now)
		if document == nil {
			f.checkRest(object, resource, before)
			continue
		}
		if first := seen[document.Key().String()]; first != nil && !f.inOtherOverlays(first, object) {
			f.reportOnPolicy(Warning, object, object.Line("metadata", "name"), "%s is also at %s:%d, and one would replace the other", document.Key().Name(), first.File, first.Line())
		}
		seen[document.Key().String()], drafts = object, append(drafts, Draft{Source: object, Compiled: &rules.Compiled{Document: document}})
		if kyverno.IsExceptions(resource.GroupResource()) {
			exceptions = append(exceptions, document)
		}
	}
	var sound []Draft
	for _, draft := range drafts {
		var err error
		if !slices.Contains(exceptions, draft.Document) {
			draft.Compiled = rules.Compile(policy.Compiler{}, draft.Document, exceptions, nil)
			if err = draft.Invalid; err == nil {
				err = draft.Policy.Inadmissible
			}
		}
		if before := len(f.Findings); err != nil {
			f.reportSpec(Error, draft, err.Error())
			f.checkRest(draft.Source, draft.Document.Key().Resource, before)
		} else {
			sound = append(sound, draft)
		}
	}
	return sound
}

// checkRest follows a policy's first mistake. If that was no finding but a placeholder, it may hide a real one.
func (f *Files) checkRest(object *manifest.Object, resource *decide.Resource, findingsBefore int) {
	if len(f.Findings) > findingsBefore || kyverno.IsExceptions(resource.GroupResource()) {
		return
	}
	filled := withStandIns(object)
	if document := f.asApplied(filled, resource, metav1.NamespaceDefault, time.Time{}); document != nil {
		if compiled := rules.Compile(policy.Compiler{}, document, nil, nil); compiled.Invalid != nil {
			f.reportSpec(Error, Draft{Source: object}, compiled.Invalid.Error())
		}
	}
}

// Bind holds a policy against resources, and adds what that finds. One that is not among them is of the given severity.
func (f *Files) Bind(draft Draft, served []*decide.Resource, guards *decide.Guards, unserved Severity) *decide.Rule {
	rule, err := draft.Policy.Rule(decide.WithReleases(served))
	switch {
	case errors.Is(err, decide.ErrNotServed) && unserved == Warning:
		f.reportSpec(Warning, draft, strings.ReplaceAll(err.Error(), decide.ErrNotServed.Error(), "Kubernetes itself has no")+"; for a custom resource, add its CRD with -f")
	case err != nil:
		f.reportSpec(Error, draft, err.Error())
	default:
		for _, note := range append(rule.Notes, guards.Notes(rule, draft.Policy.Namespaces())...) {
			f.reportSpec(Warning, draft, note)
		}
	}
	return rule
}

func (f *Files) reportSpec(severity Severity, draft Draft, message string) {
	f.reportOnPolicy(severity, draft.Source, draft.Source.LineAbout(message, "spec"), "%s %s: %s", draft.Source.GetKind(), draft.Source.GetName(), message)
}

// kindOf returns nil for an object that is no policy, with a finding if it was meant to be one.
func (f *Files) kindOf(object *manifest.Object, kinds []*decide.Resource) *decide.Resource {
	for key := range object.Object {
		for _, meant := range []string{"apiVersion", "kind"} {
			if key != meant && strings.EqualFold(key, meant) {
				f.reportOnPolicy(Error, object, object.Line(key), "unknown field %q: write %s", key, meant)
				return nil
			}
		}
	}
	written := object.GroupVersionKind()
	resource := resourceOf(kinds, written.GroupKind())
	if resource != nil && slices.Contains(resource.Versions, written.Version) {
		return resource
	}
	kind, apiVersion := strings.ToLower(written.Kind), strings.ToLower(object.GetAPIVersion())
	ours, kyvernos := strings.HasPrefix(apiVersion, v1alpha1.Group), strings.Contains(apiVersion, "kyverno")
	meant := slices.IndexFunc(kinds, func(r *decide.Resource) bool { return policy.Is(r.GroupResource()) && strings.ToLower(r.Kind) == kind })
	switch {
	case meant >= 0:
		severity, field := Error, "apiVersion"
		if kinds[meant].Kind != written.Kind {
			field = "kind"
		}
		if !ours && !kyvernos && written.Group != "" {
			severity = Warning // other projects have kinds of these names
		}
		f.reportOnPolicy(severity, object, object.Line(field), "lapse does not run the %q of %q: write kind: %s and apiVersion: %s",
			written.Kind, object.GetAPIVersion(), kinds[meant].Kind, kinds[meant].GroupVersion())
	case ours:
		f.reportOnPolicy(Error, object, object.Line("kind"), "lapse has no kind %q: write ExpiryPolicy or ClusterExpiryPolicy", written.Kind)
	case kyvernos && (kind == "" || strings.Contains(kind, "clean") || strings.Contains(kind, "delet")):
		f.reportOnPolicy(Error, object, object.Line("kind"), "lapse runs no kind %q: write CleanupPolicy, ClusterCleanupPolicy, DeletingPolicy or NamespacedDeletingPolicy", written.Kind)
	}
	return nil
}

// asApplied returns nil if the API server would refuse what is outside the spec.
func (f *Files) asApplied(object *manifest.Object, resource *decide.Resource, namespace string, now time.Time) *decide.Document {
	for _, key := range slices.Sorted(maps.Keys(object.Object)) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, key) {
			f.reportOnPolicy(Error, object, object.Line(key), "unknown field %q: correct its spelling, or indent it under spec", key)
			return nil
		}
	}
	meta, err := object.Metadata()
	if err == nil && len(validation.IsDNS1123Subdomain(meta.Name)) > 0 {
		err = fmt.Errorf("name is %q: write one of lower-case letters, digits, hyphens and dots", meta.Name)
	}
	if err != nil {
		f.reportOnPolicy(Error, object, object.LineAbout(err.Error(), "metadata"), "metadata: %v", err)
		return nil
	}
	applied := object.DeepCopy()
	meta.UID, meta.ResourceVersion, meta.Generation, meta.CreationTimestamp, meta.DeletionTimestamp = "draft", "1", 1, metav1.NewTime(now), nil
	if meta.Namespace = cmp.Or(meta.Namespace, namespace); !resource.Namespaced {
		meta.Namespace = ""
	}
	applied.SetNamespace(meta.Namespace)
	applied.SetCreationTimestamp(meta.CreationTimestamp)
	delete(applied.Object, "status")
	return decide.NewDocument(resource, meta, applied.Object)
}
