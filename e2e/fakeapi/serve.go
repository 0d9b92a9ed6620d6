package fakeapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

// RoundTrip implements http.RoundTripper.
func (s *Server) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	var body []byte
	if request.Body != nil {
		body, _ = io.ReadAll(request.Body)
	}
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Request: request}
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := s.answerLocked(request, body)
	switch answer := answer.(type) {
	case io.ReadCloser:
		response.Body = answer
		return response, nil
	case *apierrors.StatusError:
		response.StatusCode = int(answer.ErrStatus.Code)
	}
	encoded, err := json.Marshal(asJSON(answer))
	response.Body = io.NopCloser(bytes.NewReader(encoded))
	return response, err
}

func asJSON(answer any) any {
	if failure, ok := answer.(*apierrors.StatusError); ok {
		failure.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		return failure.ErrStatus
	}
	return answer
}

// admitLocked counts the request, and returns nil unless it is to fail.
func (s *Server) admitLocked(request Request) *apierrors.StatusError {
	s.requests = append(s.requests, request)
	resource := schema.ParseGroupResource(request.Resource)
	if s.denied[request.Resource]&decide.VerbsNamed([]string{request.Verb}) != 0 {
		return apierrors.NewForbidden(resource, request.Name, nil)
	}
	for _, fault := range s.faults {
		if fault.Picks(request) {
			return apierrors.NewGenericServerResponse(fault.status, request.Verb, resource, request.Name, "", 0, false)
		}
	}
	return nil
}

func (s *Server) answerLocked(request *http.Request, body []byte) any {
	steps := strings.Split(strings.Trim(request.URL.Path, "/"), "/")
	if steps[0] == "api" && len(steps) > 1 {
		steps = slices.Insert(steps, 1, "")
	}
	if len(steps) <= 3 {
		if failure := s.admitLocked(Request{Verb: "discover"}); failure != nil {
			return failure
		}
		return s.discover(steps)
	}
	group, steps, asked := steps[1], steps[3:], Request{Verb: strings.ToLower(request.Method)}
	if len(steps) > 2 && steps[0] == "namespaces" {
		asked.Namespace, steps = steps[1], steps[2:]
	}
	asked.Resource, asked.Name = schema.GroupResource{Group: group, Resource: steps[0]}.String(), append(steps, "")[1]
	query := request.URL.Query()
	switch {
	case request.Method == http.MethodPost:
		asked.Verb = "create"
	case query.Has("watch") && !query.Has("sendInitialEvents"):
		asked.Verb = "watch"
	case asked.Verb == "get" && asked.Name == "":
		asked.Verb = "list"
	}
	if failure := s.admitLocked(asked); failure != nil {
		return failure
	}
	i := slices.IndexFunc(s.resources, func(r *decide.Resource) bool { return r.String() == asked.Resource })
	if i < 0 {
		return s.reviewLocked(steps[0], body)
	}
	view := newView(s.resources[i], asked.Namespace, request)
	switch {
	case query.Has("watch"):
		return s.watchLocked(request.Context(), view, query)
	case asked.Verb == "list":
		return view.list(s.objects, len(s.history), query)
	default:
		return s.touchLocked(asked, view, body, query.Has("dryRun"))
	}
}

func (s *Server) discover(steps []string) any {
	groups, resources := metav1.APIGroupList{}, metav1.APIResourceList{}
	for _, r := range s.resources {
		version := metav1.GroupVersionForDiscovery{GroupVersion: r.GroupVersion().String(), Version: r.Version}
		if r.Group != "" && !slices.ContainsFunc(groups.Groups, func(group metav1.APIGroup) bool { return group.Name == r.Group }) {
			groups.Groups = append(groups.Groups, metav1.APIGroup{Name: r.Group, PreferredVersion: version, Versions: []metav1.GroupVersionForDiscovery{version}})
		}
		if len(steps) == 3 && steps[1] == r.Group {
			resources.GroupVersion = version.GroupVersion
			resources.APIResources = append(resources.APIResources, metav1.APIResource{Name: r.Resource, Kind: r.Kind, Namespaced: r.Namespaced, Verbs: decide.AllVerbs.Names()})
		}
	}
	switch {
	case len(steps) == 3:
		return resources
	case steps[0] == "api":
		return metav1.APIVersions{Versions: []string{"v1"}}
	default:
		return groups
	}
}

func (s *Server) reviewLocked(resource string, body []byte) any {
	switch resource {
	case "selfsubjectrulesreviews":
		var review authorizationv1.SelfSubjectRulesReview
		for _, r := range s.resources { // the rights on Widgets are those on their whole group
			review.Status.ResourceRules = append(review.Status.ResourceRules, authorizationv1.ResourceRule{
				APIGroups: []string{r.Group}, Resources: []string{strings.Replace(r.Resource, "widgets", "*", 1)}, Verbs: (decide.AllVerbs &^ s.denied[r.String()]).Names(),
			})
		}
		return review
	case "selfsubjectaccessreviews":
		var review authorizationv1.SelfSubjectAccessReview
		s.decode(body, &review)
		asked := review.Spec.ResourceAttributes
		if name := (schema.GroupResource{Group: asked.Group, Resource: asked.Resource}).String(); name == s.doubted {
			review.Status.EvaluationError = "the webhook does not answer"
		} else {
			review.Status.Allowed = s.denied[name]&decide.VerbsNamed([]string{asked.Verb}) == 0
		}
		return review
	case "selfsubjectreviews":
		return authenticationv1.SelfSubjectReview{Status: authenticationv1.SelfSubjectReviewStatus{UserInfo: authenticationv1.UserInfo{Username: "system:serviceaccount:default:lapse"}}}
	default:
		return apierrors.NewNotFound(schema.GroupResource{Resource: resource}, "")
	}
}

// touchLocked serves the requests for one object.
func (s *Server) touchLocked(asked Request, view view, body []byte, dryRun bool) any {
	resource := view.Resource.GroupResource()
	if asked.Verb == "create" {
		var sent metav1.PartialObjectMetadata
		s.decode(body, &sent)
		asked.Name = sent.Name
	}
	key := decide.Key{Resource: view.Resource, Path: path.Join(asked.Namespace, asked.Name)}
	object, isPatchList := s.objects[key], bytes.HasPrefix(body, []byte("["))
	switch {
	case object != nil && asked.Verb == "create":
		return apierrors.NewAlreadyExists(resource, asked.Name)
	case asked.Verb == "create" || asked.Verb == "patch" && (object != nil || !isPatchList):
		next, err := patched(s.newObjectLocked(key), body, isPatchList)
		if err != nil {
			return apierrors.NewInvalid(schema.GroupKind{}, asked.Name, nil)
		}
		if !dryRun {
			s.storeLocked(key, next)
		}
		return next
	case object == nil:
		return apierrors.NewNotFound(resource, asked.Name)
	case asked.Verb == "delete":
		var options metav1.DeleteOptions
		s.decode(body, &options)
		if pinned := options.Preconditions; *pinned.UID != object.GetUID() || *pinned.ResourceVersion != object.GetResourceVersion() {
			return apierrors.NewConflict(resource, asked.Name, errors.New("it has changed"))
		}
		switch {
		case len(options.DryRun) > 0:
		case len(object.GetFinalizers()) == 0:
			s.storeLocked(key, nil)
		default:
			object = object.DeepCopy()
			object.SetDeletionTimestamp(new(metav1.Now()))
			s.storeLocked(key, object)
		}
	}
	return view.form(object)
}

func (s *Server) decode(body []byte, into any) {
	if err := json.Unmarshal(body, into); err != nil {
		s.t.Error(err)
	}
}
