// Package synthetic is an API server on loopback that makes up its objects as it sends them, for sizes that a real one
// cannot hold on a small machine. It serves only what lapse asks for: Namespaces and ConfigMaps, as streamed metadata.
package synthetic

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/decide"
)

const (
	namespaces   = 100
	firstVersion = 10_000_000
	namePattern  = "bench-synthetic-%d"
)

// Server has lasting objects, whose deadlines are spread over a day that is weeks away, and overdue ones.
type Server struct {
	lasting, overdue int
	created          time.Time
	filler           string
	server           *httptest.Server
	removed          chan int

	mu          sync.Mutex
	deleted     map[int]bool
	first, last time.Time
	wrong       error
}

// Start returns a running Server. Close must follow.
func Start(lasting, overdue int) *Server {
	s := &Server{lasting: lasting, overdue: overdue, created: time.Now(), filler: strings.Repeat("x", 512), removed: make(chan int, overdue), deleted: map[int]bool{}}
	verbs := []string{"get", "list", "watch", "delete"}
	mux := http.NewServeMux()
	mux.Handle("GET /api", answer(metav1.APIVersions{Versions: []string{"v1"}}))
	mux.Handle("GET /apis", answer(metav1.APIGroupList{}))
	mux.Handle("GET /api/v1", answer(metav1.APIResourceList{GroupVersion: "v1", APIResources: []metav1.APIResource{
		{Name: "namespaces", Kind: "Namespace", Verbs: verbs}, {Name: "configmaps", Kind: "ConfigMap", Namespaced: true, Verbs: verbs},
		{Name: "nodes", Kind: "Node"}, {Name: "persistentvolumes", Kind: "PersistentVolume"}, // lapse checks the names that it protects
	}}))
	mux.Handle("POST /apis/authorization.k8s.io/v1/selfsubjectrulesreviews", answer(authorizationv1.SelfSubjectRulesReview{
		Status: authorizationv1.SubjectRulesReviewStatus{ResourceRules: []authorizationv1.ResourceRule{{APIGroups: []string{""}, Resources: []string{"*"}, Verbs: verbs}}},
	}))
	mux.Handle("POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", answer(authorizationv1.SelfSubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true}}))
	mux.HandleFunc("GET /api/v1/{resource}", s.watch)
	mux.HandleFunc("DELETE /api/v1/namespaces/{namespace}/configmaps/{name}", s.delete)
	s.server = httptest.NewServer(mux)
	return s
}

func answer[T any](content T) http.HandlerFunc {
	return func(response http.ResponseWriter, _ *http.Request) {
		response.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_ = json.NewEncoder(response).Encode(content) // the caller has gone
	}
}

// Config is how to reach the Server.
func (s *Server) Config() *rest.Config { return &rest.Config{Host: s.server.URL} }

// Close ends the Server.
func (s *Server) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}

// Deletions returns the times of the first and the last so far. The error tells of a DELETE that was wrong.
func (s *Server) Deletions() (first, last time.Time, done bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.first, s.last, len(s.deleted) == s.overdue, s.wrong
}

func (s *Server) meta(name string, i int) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, UID: types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012d", i)), ResourceVersion: fmt.Sprint(firstVersion + i),
		CreationTimestamp: metav1.NewTime(s.created.Add(-time.Duration(i*7919%86400) * time.Second)),
	}
}

func namespaceName(i int) string { return fmt.Sprintf("lapse-bench-%06d", i%namespaces) }

func (s *Server) configMap(i int) metav1.ObjectMeta {
	meta, ttl := s.meta(fmt.Sprintf(namePattern, i), i), "1000h"
	if i < s.overdue {
		ttl = "0"
	}
	meta.Namespace, meta.Annotations = namespaceName(i), map[string]string{"note": s.filler}
	meta.Labels = map[string]string{decide.TTLLabel: ttl, "batch": "synthetic", "build": meta.Name}
	return meta
}

func (s *Server) watch(response http.ResponseWriter, request *http.Request) {
	query := request.URL.Query()
	initial := query.Get("sendInitialEvents") == "true"
	if query.Get("watch") != "true" {
		s.fail(response, errors.New("lapse fell back from its streaming list"))
		return
	}
	response.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
	buffered := bufio.NewWriterSize(response, 64<<10)
	events := eventWriter{frames: protobuf.LengthDelimitedFramer.NewFrameWriter(buffered)}
	var removed chan int
	switch request.PathValue("resource") + "?" + query.Get("labelSelector") {
	case "namespaces?":
		for i := 0; initial && i < namespaces; i++ {
			events.write(watch.Added, s.meta(namespaceName(i), i))
		}
	case "configmaps?" + decide.TTLLabel:
		if !initial {
			removed = s.removed
		}
		for i := 0; initial && i < s.overdue+s.lasting && events.err == nil; i++ {
			events.write(watch.Added, s.configMap(i))
		}
	}
	if initial {
		events.write(watch.Bookmark, metav1.ObjectMeta{ResourceVersion: fmt.Sprint(9 * firstVersion), Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}})
	}
	timeout, _ := time.ParseDuration(cmp.Or(query.Get("timeoutSeconds"), "3600") + "s")
	end := time.After(timeout)
	for buffered.Flush() == nil && http.NewResponseController(response).Flush() == nil {
		select {
		case i := <-removed:
			events.write(watch.Deleted, s.configMap(i))
		case <-end:
			return
		case <-request.Context().Done():
			return
		}
	}
}

func (s *Server) delete(response http.ResponseWriter, request *http.Request) {
	var i int
	var options metav1.DeleteOptions
	_, err := fmt.Sscanf(request.PathValue("name"), namePattern, &i)
	if err := errors.Join(err, json.NewDecoder(request.Body).Decode(&options)); err != nil || i >= s.overdue || options.Preconditions == nil {
		s.fail(response, fmt.Errorf("lapse sent a DELETE for %s that was early, or had no preconditions", request.PathValue("name")))
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last = time.Now(); len(s.deleted) == 0 {
		s.first = s.last
	}
	if !s.deleted[i] {
		s.deleted[i] = true
		s.removed <- i
	}
	answer(metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess})(response, request)
}

func (s *Server) fail(response http.ResponseWriter, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wrong = err
	http.Error(response, err.Error(), http.StatusBadRequest)
}

// eventWriter writes watch events as the API server does for a client that asks for metadata in protobuf.
type eventWriter struct {
	frames io.Writer
	object bytes.Buffer
	err    error
}

func (w *eventWriter) write(change watch.EventType, meta metav1.ObjectMeta) {
	w.object.Reset()
	object := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"}, ObjectMeta: meta}
	objectErr := protobuf.NewSerializer(nil, nil).Encode(object, &w.object)
	frame, eventErr := (&metav1.WatchEvent{Type: string(change), Object: runtime.RawExtension{Raw: w.object.Bytes()}}).Marshal()
	_, writeErr := w.frames.Write(frame)
	w.err = errors.Join(objectErr, eventErr, writeErr)
}
