package fakeapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/kube-lapse/lapse/decide"
)

// view is what one request sees of the objects.
type view struct {
	decide.Area
	byLabels     labels.Selector
	name         string
	onlyMetadata bool
}

func newView(resource *decide.Resource, namespace string, request *http.Request) view {
	v := view{Area: resource.In(namespace), onlyMetadata: strings.Contains(request.Header.Get("Accept"), "PartialObjectMetadata")}
	v.byLabels, _ = labels.Parse(request.URL.Query().Get("labelSelector"))
	v.name, _ = fields.ParseSelectorOrDie(request.URL.Query().Get("fieldSelector")).RequiresExactMatch(metav1.ObjectNameField)
	return v
}

func (v view) has(key decide.Key, object *unstructured.Unstructured) bool {
	return object != nil && key.Resource == v.Resource && cmp.Or(v.Namespace, key.Namespace()) == key.Namespace() && cmp.Or(v.name, key.Name()) == key.Name() &&
		v.byLabels.Matches(labels.Set(object.GetLabels()))
}

func (v view) form(object *unstructured.Unstructured) map[string]any {
	if !v.onlyMetadata {
		return object.Object
	}
	return map[string]any{"apiVersion": metav1.SchemeGroupVersion.String(), "kind": "PartialObjectMetadata", "metadata": object.Object["metadata"]}
}

func (v view) items(objects map[decide.Key]*unstructured.Unstructured) []map[string]any {
	items := []map[string]any{}
	for _, key := range slices.SortedFunc(maps.Keys(objects), func(a, b decide.Key) int { return strings.Compare(a.Path, b.Path) }) {
		if v.has(key, objects[key]) {
			items = append(items, v.form(objects[key]))
		}
	}
	return items
}

// bare returns an object with no more than that metadata.
func (v view) bare(metadata map[string]any) map[string]any {
	return v.form(&unstructured.Unstructured{Object: map[string]any{"apiVersion": v.Resource.GroupVersion().String(), "kind": v.Resource.Kind, "metadata": metadata}})
}

// list has as its continue token the number of items on the pages before.
func (v view) list(objects map[decide.Key]*unstructured.Unstructured, version int, query url.Values) map[string]any {
	from, _ := strconv.Atoi(query.Get("continue"))
	limit, _ := strconv.Atoi(query.Get("limit"))
	items, metadata := v.items(objects), map[string]any{"resourceVersion": strconv.Itoa(version)}
	if items = items[min(from, len(items)):]; limit > 0 && len(items) > limit {
		items, metadata["continue"] = items[:limit], strconv.Itoa(from+limit)
	}
	list := v.bare(metadata)
	list["kind"], list["items"] = fmt.Sprint(list["kind"], "List"), items
	return list
}

type event struct {
	Type   apiwatch.EventType `json:"type"`
	Object any                `json:"object"`
}

// events returns those for the history after a version.
func (v view) events(history []change, after int) (events []event) {
	for i, each := range history[after:] {
		switch was, is := v.has(each.key, each.before), v.has(each.key, each.after); {
		case was && is:
			events = append(events, event{apiwatch.Modified, v.form(each.after)})
		case is:
			events = append(events, event{apiwatch.Added, v.form(each.after)})
		case was:
			last := each.before.DeepCopy()
			last.SetResourceVersion(strconv.Itoa(after + i + 1))
			events = append(events, event{apiwatch.Deleted, v.form(last)})
		}
	}
	return events
}

func (s *Server) watchLocked(ctx context.Context, v view, query url.Values) io.ReadCloser {
	var pending []event
	version, _ := strconv.Atoi(query.Get("resourceVersion"))
	if version == 0 {
		for _, item := range v.items(s.objects) {
			pending = append(pending, event{apiwatch.Added, item})
		}
		if version = len(s.history); query.Has("sendInitialEvents") {
			pending = append(pending, event{apiwatch.Bookmark, v.bare(map[string]any{
				"resourceVersion": strconv.Itoa(version), "annotations": map[string]string{metav1.InitialEventsAnnotationKey: "true"},
			})})
		}
	}
	seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
	end, cut := time.After(time.Duration(cmp.Or(seconds, 3600))*time.Second), s.cut
	stalls := s.stalls[v.Resource.String()]
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { _ = writer.Close() })
	go func() {
		defer func() { _ = writer.Close() }()
		defer stop()
		for out := json.NewEncoder(writer); ; pending = nil {
			s.mu.Lock()
			if s.stalls[v.Resource.String()] != stalls {
				s.mu.Unlock()
				<-ctx.Done()
				return
			}
			if s.muted == v.Resource.String() {
				pending = nil
			} else {
				pending, version = append(pending, v.events(s.history, version)...), len(s.history)
			}
			changed := s.changed
			s.mu.Unlock()
			for _, each := range pending {
				if out.Encode(each) != nil {
					return
				}
			}
			select {
			case <-changed:
			case <-cut:
				_ = out.Encode(event{apiwatch.Error, asJSON(apierrors.NewResourceExpired("cut"))})
				return
			case <-end:
				return
			case <-ctx.Done():
				return
			}
		}
	}()
	return reader
}
