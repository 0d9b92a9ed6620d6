package watches

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

type documentConfig = watch.Config[*decide.Document]

// whole is for the objects that are kept as they come.
func (b *Builder) whole(spec watch.Spec, handler watch.Handler[*decide.Document]) documentConfig {
	return documentConfig{
		Source: b.config.Sources.Bodies(spec.Area), Handler: handler,
		Reduce: func(_ context.Context, read source.Item, _ *watch.Store[*decide.Document]) (*decide.Document, bool) {
			return decide.NewDocument(spec.Resource, read.Meta, read.Body), true
		},
	}
}

// onAnyChange returns a handler that calls the function after each change, and after each list.
func onAnyChange[T watch.Entry](changed func()) watch.Handler[T] {
	return watch.Handler[T]{Put: func(_, _, _ T) { changed() }, Remove: func(T) { changed() }, Listed: func(*watch.Store[T]) { changed() }}
}

func (b *Builder) definitions(spec watch.Spec) documentConfig {
	return documentConfig{
		Source: b.config.Sources.Metadata(spec.Area), Handler: onAnyChange[*decide.Document](b.config.Rediscover),
		Reduce: func(_ context.Context, read source.Item, _ *watch.Store[*decide.Document]) (*decide.Document, bool) {
			meta := *read.Meta
			meta.ManagedFields, meta.Labels = nil, nil
			meta.Annotations = map[string]string{snapshot.HelmNamespace: meta.Annotations[snapshot.HelmNamespace]} // kubectl's may have the whole schema
			return decide.NewDocument(spec.Resource, &meta, nil), true
		},
	}
}

func (b *Builder) kyvernoRoles(spec watch.Spec) documentConfig {
	return b.whole(spec, onAnyChange[*decide.Document](b.config.Rediscover))
}

func (b *Builder) renewals(spec watch.Spec) documentConfig {
	return b.whole(spec, watch.Handler[*decide.Document]{Put: func(_, _, current *decide.Document) {
		if namespace := b.config.Renewals.Note(current); b.config.Objects != nil {
			b.config.Objects.Changed(namespace)
		}
	}})
}

func (b *Builder) policies(spec watch.Spec) documentConfig {
	return b.ofPolicies(spec, b.config.Policies.Handler(false), policy.Trim)
}

func (b *Builder) exceptions(spec watch.Spec) documentConfig {
	return b.ofPolicies(spec, b.config.Policies.Handler(true), func(body map[string]any) map[string]any { return body })
}

func (b *Builder) ofPolicies(spec watch.Spec, handler watch.Handler[*decide.Document], trim func(map[string]any) map[string]any) documentConfig {
	return documentConfig{
		Source: b.config.Sources.Bodies(spec.Area), Handler: handler, Term: b.config.Term,
		Reduce: func(_ context.Context, read source.Item, _ *watch.Store[*decide.Document]) (*decide.Document, bool) {
			document := decide.NewDocument(spec.Resource, read.Meta, trim(read.Body))
			return document, b.Reads(document.Key())
		},
	}
}

// Reads reports whether a policy or an exception is this controller's business.
func (b *Builder) Reads(key decide.Key) bool {
	scope := b.config.Scope
	return (kyverno.IsExceptions(key.Resource.GroupResource()) || (!key.Resource.Namespaced || scope.HasNamespaceOf(key)) && scope.Shard.Has(key)) &&
		!b.config.Snapshots.Load().Withholds(decide.VerbsToRead, key.Area())
}

func (b *Builder) stop(spec watch.Spec) documentConfig {
	config := b.whole(spec, b.config.Halt.StopHandler(spec.Name))
	config.Urgent = true
	return config
}

func (b *Builder) installs(spec watch.Spec) documentConfig {
	return b.whole(spec, watch.Handler[*decide.Document]{Put: func(_, _, current *decide.Document) { b.config.Halt.Meet(current) }})
}

func (b *Builder) filters(spec watch.Spec) watch.Config[*snapshot.FilterList] {
	changed := func() { b.config.Wake(decide.OnFilters) }
	handler := onAnyChange[*snapshot.FilterList](changed)
	handler.Stopped = changed
	return watch.Config[*snapshot.FilterList]{
		Source: b.config.Sources.Bodies(spec.Area), Handler: handler,
		Reduce: func(_ context.Context, read source.Item, _ *watch.Store[*snapshot.FilterList]) (*snapshot.FilterList, bool) {
			text, _, _ := unstructured.NestedString(read.Body, "data", "resourceFilters")
			return &snapshot.FilterList{Document: decide.NewDocument(spec.Resource, read.Meta, nil), Filters: kyverno.ParseFilters(text)}, true
		},
	}
}
