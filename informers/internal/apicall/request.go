package apicall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// get returns nil for an object that does not exist. Its errors leave out the server's words, which would repeat a
// name that may come from an object's contents.
func (l *Lookups) get(ctx context.Context, query decide.Query, hasRoom bool) ([]byte, error) {
	switch resource := l.config.Permissions().Resources[query.GroupResource()]; {
	case resource == nil || !slices.Contains(resource.Versions, query.Version):
		return nil, errors.New(`the cluster does not serve it in that version: take the NAME and APIVERSION from "kubectl api-resources"`)
	case query.Namespace != "" && !resource.Namespaced:
		return nil, errors.New("it is cluster-scoped, and the lookup is within a namespace")
	case query.Name == "" && l.config.Permissions().Withholds(decide.List, resource.In(query.Namespace)), query.Name != "" && l.config.Permissions().Withholds(decide.Get, resource.In(query.Namespace)):
		return nil, explainLookup(query, apierrors.NewForbidden(query.GroupResource(), query.Name, nil))
	case l.bucket.Wait(ctx) != nil:
		return nil, errMayPass
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	request := l.request(query)
	if request.Error() != nil {
		return nil, errors.New("the name or the namespace is malformed")
	}
	body, err := request.Stream(ctx)
	if err != nil {
		return nil, explainLookup(query, err)
	}
	defer func() { _ = body.Close() }()
	most := int64(smallLookup)
	if hasRoom {
		most = maxLookup
	}
	encoded, err := io.ReadAll(io.LimitReader(body, most+1))
	switch {
	case err != nil:
		return nil, errMayPass
	case len(encoded) > smallLookup && !hasRoom:
		return nil, ErrNeedsRoom
	case len(encoded) > maxLookup:
		return nil, fmt.Errorf("the answer is larger than %d MiB: narrow it with a namespace or a selector", maxLookup>>20)
	default:
		return encoded, nil
	}
}

func (l *Lookups) request(query decide.Query) *rest.Request {
	request := source.RequestFor(l.config.Client, query.GroupVersionResource, query.Namespace)
	accept, form := runtime.ContentTypeJSON, "PartialObjectMetadataList"
	if query.Name != "" {
		request, form = request.Name(query.Name).SubResource(query.Subresource), "PartialObjectMetadata"
	}
	if query.IsSecrets() {
		accept += ";g=meta.k8s.io;v=v1;as=" + form
	}
	for name, value := range map[string]string{"labelSelector": query.Labels, "fieldSelector": query.Fields, "limit": query.Limit} {
		if value != "" {
			request.Param(name, value)
		}
	}
	return request.SetHeader("Accept", accept)
}

// explainLookup returns nil if the server says that the named object does not exist. Any other 404 is a lost route.
func explainLookup(query decide.Query, err error) error {
	failure, isStatus := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !isStatus || failure.ErrStatus.Code >= http.StatusInternalServerError || apierrors.IsTooManyRequests(err):
		return errMayPass
	case query.Name != "" && access.Gone(err, query.Name):
		return nil
	case apierrors.IsForbidden(err) && query.Name == "":
		return errors.New("lapse is forbidden to list them: grant list " + decide.GrantAdvice)
	case apierrors.IsForbidden(err):
		return errors.New("lapse is forbidden to get them: grant get " + decide.GrantAdvice)
	default:
		return fmt.Errorf("the API server answers %q: check its name, namespace and selectors", http.StatusText(int(failure.ErrStatus.Code)))
	}
}

func decodeReply(query decide.Query, encoded []byte) (content map[string]any, err error) {
	if query.Floats {
		err = json.Unmarshal(encoded, &content)
	} else {
		err = decodeObject(encoded, &content)
	}
	if err != nil || content == nil {
		return nil, errors.New("the answer is not a Kubernetes object")
	}
	if query.IsSecrets() {
		items, _ := content["items"].([]any)
		for _, item := range append(items, content) {
			// kubectl apply keeps a copy of the data there.
			secret, _ := item.(map[string]any)
			unstructured.RemoveNestedField(secret, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
		}
	}
	return content, nil
}

// decodeObject gives what the dynamic client would, which decodes a list twice.
func decodeObject(encoded []byte, into *map[string]any) error {
	if err := utiljson.Unmarshal(encoded, into); err != nil {
		return err
	}
	list := unstructured.Unstructured{Object: *into}
	if list.GetKind() == "" {
		return errors.New("it has no kind")
	}
	member, isList := list.Object["items"]
	if isList && member == nil {
		list.Object["items"] = []any{}
	}
	items, _ := member.([]any)
	for _, item := range items {
		content, _ := item.(map[string]any)
		source.TypeAsItem(&unstructured.Unstructured{Object: content}, metav1.TypeMeta{APIVersion: list.GetAPIVersion(), Kind: list.GetKind()})
	}
	return nil
}
