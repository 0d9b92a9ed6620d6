package offline

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

// server answers discovery, GET and LIST, so that files are judged by the very code that judges a cluster.
type server struct{ *Cluster }

func (s server) RoundTrip(request *http.Request) (*http.Response, error) {
	answer, failure := s.answer(request)
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Request: request}
	if failure != nil {
		failure.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		answer, response.StatusCode = failure.ErrStatus, int(failure.ErrStatus.Code)
	}
	encoded, err := json.Marshal(answer)
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(encoded))
	return response, nil
}

func (s server) answer(request *http.Request) (any, *apierrors.StatusError) {
	steps := strings.Split(strings.Trim(request.URL.Path, "/"), "/")
	switch {
	case len(steps) == 1 && steps[0] == "api":
		return metav1.APIVersions{Versions: []string{"v1"}}, nil
	case len(steps) == 1:
		return s.groups(), nil
	case steps[0] == "api":
		steps = slices.Insert(steps, 1, "")
	}
	version, steps, namespace := schema.GroupVersion{Group: steps[1], Version: steps[2]}, steps[3:], ""
	if len(steps) == 0 {
		return s.resourcesIn(version), nil
	} else if len(steps) > 2 && steps[0] == "namespaces" {
		namespace, steps = steps[1], steps[2:]
	}
	name := version.WithResource(steps[0]).GroupResource()
	i := slices.IndexFunc(s.Resources, func(r *decide.Resource) bool { return r.GroupResource() == name })
	if i < 0 || len(steps) > 2 {
		return nil, apierrors.NewBadRequest("files have no subresources")
	}
	onlyMetadata := strings.Contains(request.Header.Get("Accept"), "PartialObjectMetadata")
	if len(steps) == 1 {
		return s.list(s.Resources[i], namespace, request.URL.Query(), onlyMetadata)
	}
	if object := s.objects[decide.Key{Resource: s.Resources[i], Path: strings.TrimPrefix(namespace+"/"+steps[1], "/")}]; object != nil {
		return form(object, onlyMetadata), nil
	}
	return nil, apierrors.NewNotFound(name, steps[1])
}

func (s server) groups() (list metav1.APIGroupList) {
	for _, version := range s.groupVersions() {
		entry := metav1.GroupVersionForDiscovery{GroupVersion: version.String(), Version: version.Version}
		if i := slices.IndexFunc(list.Groups, func(group metav1.APIGroup) bool { return group.Name == version.Group }); i >= 0 {
			list.Groups[i].Versions = append(list.Groups[i].Versions, entry)
		} else if version.Group != "" {
			list.Groups = append(list.Groups, metav1.APIGroup{Name: version.Group, PreferredVersion: entry, Versions: []metav1.GroupVersionForDiscovery{entry}})
		}
	}
	return list
}

func (s server) resourcesIn(version schema.GroupVersion) metav1.APIResourceList {
	list := metav1.APIResourceList{GroupVersion: version.String()}
	for _, r := range s.Resources {
		if r.Group == version.Group && slices.Contains(r.Versions, version.Version) {
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: r.Resource, Kind: r.Kind, ShortNames: r.Aliases, Namespaced: r.Namespaced, Verbs: []string{"get", "list", "watch", "delete"},
			})
			if r.HasStatus {
				list.APIResources = append(list.APIResources, metav1.APIResource{Name: r.Resource + "/status"})
			}
		}
	}
	return list
}

func (s server) list(resource *decide.Resource, namespace string, query url.Values, onlyMetadata bool) (any, *apierrors.StatusError) {
	byLabels, labelsErr := labels.Parse(query.Get("labelSelector"))
	byFields, fieldsErr := fields.ParseSelector(query.Get("fieldSelector"))
	if labelsErr != nil || fieldsErr != nil {
		return nil, apierrors.NewBadRequest("a selector is malformed")
	}
	list := map[string]any{"apiVersion": resource.GroupVersion().String(), "kind": resource.Kind + "List", "metadata": struct{}{}}
	if onlyMetadata {
		list["apiVersion"], list["kind"] = metav1.SchemeGroupVersion.String(), "PartialObjectMetadataList"
	}
	items := []map[string]any{}
	for _, key := range s.order {
		if object := s.objects[key]; key.Resource == resource && (namespace == "" || key.Namespace() == namespace) &&
			byLabels.Matches(labels.Set(object.GetLabels())) && byFields.Matches(fieldsOf{object}) {
			items = append(items, form(object, onlyMetadata))
		}
	}
	list["items"] = items
	return list, nil
}

func form(object *unstructured.Unstructured, onlyMetadata bool) map[string]any {
	if !onlyMetadata {
		return object.Object
	}
	return map[string]any{"apiVersion": metav1.SchemeGroupVersion.String(), "kind": "PartialObjectMetadata", "metadata": object.Object["metadata"]}
}

// fieldsOf lets a selector read any field, where an API server offers only some.
type fieldsOf struct{ *unstructured.Unstructured }

func (f fieldsOf) Has(field string) bool { return f.Get(field) != "" }

func (f fieldsOf) Get(field string) string {
	if value, found, _ := unstructured.NestedFieldNoCopy(f.Object, strings.Split(field, ".")...); found {
		return fmt.Sprint(value)
	}
	return ""
}
