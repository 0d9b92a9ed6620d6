package informers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
)

const (
	lookupTimeout = 5 * time.Second
	maxLookup     = 16 << 20  // bytes of one answer
	smallLookup   = 512 << 10 // likewise, unless the evaluation has room for a large one
	lookupRate    = 200       // a second, over all policies
	// freshLookup is how old a lookup may be when it is repeated for a DELETE. The rest of MaxLookupAge is for getting there.
	freshLookup = decide.MaxLookupAge - 2*time.Second
	// The cache is emptied when it would pass maxCached bytes in memory, of which each entry counts for at least minCached.
	maxCached = 96 << 20
	minCached = 4 << 10
)

// errMayPass marks the failures that are worth another try.
var errMayPass = errors.New("the API server fails, or gives no answer within " + lookupTimeout.String())

// errNeedsRoom is that of an answer that has passed smallLookup.
var errNeedsRoom = errors.New("the answer is large")

// lookups makes the GETs that policies ask for, and lets them share the answers.
type lookups struct {
	cluster *Cluster
	client  rest.Interface
	bucket  *rate.Limiter

	mu     sync.Mutex
	cache  map[decide.Query]*lookup
	cached int
	users  int
	idle   clock.Timer
}

// lookup is one request. Its other fields are set once done is closed.
type lookup struct {
	began time.Time
	done  chan struct{}
	// large is set, under the lock, if its answer is. The next of the same query will be too.
	large bool
	reply *decide.Reply
	err   error
}

func newLookups(c *Cluster) *lookups {
	return &lookups{cluster: c, client: c.discovery.RESTClient(), bucket: rate.NewLimiter(lookupRate, lookupRate), cache: map[decide.Query]*lookup{}}
}

// lookupSource is the decide.Source of one goroutine.
type lookupSource struct {
	*lookups
	ctx    context.Context
	oldest func() time.Time
	// forDelete is set if a DELETE waits for the evaluation.
	forDelete bool
	// mayPass is set once a lookup has failed in a way that might not last.
	mayPass bool
}

// since returns a source that takes no answer to a request that began before the time given. release must follow.
func (l *lookups) since(ctx context.Context, oldest func() time.Time) *lookupSource {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.users++
	return &lookupSource{lookups: l, ctx: ctx, oldest: oldest}
}

// release empties the cache once it has had no user for as long as an answer stays fresh.
func (l *lookups) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.users--
	if l.idle != nil {
		l.idle.Stop()
	}
	l.idle = l.cluster.config.Clock.AfterFunc(freshLookup, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.users == 0 {
			l.cache, l.cached = map[decide.Query]*lookup{}, 0
		}
	})
}

func (s *lookupSource) Resource(kind schema.GroupKind) *decide.Resource {
	return s.cluster.layout.Load().catalog.kinds[kind]
}

func (s *lookupSource) Fetch(query decide.Query) (*decide.Reply, error) { return s.fetch(query, true) }

// fetch gives errNeedsRoom in place of reading a large answer that it has no room for. It must then be called again.
func (s *lookupSource) fetch(query decide.Query, hasRoom bool) (*decide.Reply, error) {
	s.mu.Lock()
	found := s.cache[query]
	if found != nil && found.large && !hasRoom {
		s.mu.Unlock()
		return nil, errNeedsRoom
	}
	mine := found == nil || found.began.Before(s.oldest()) || found.large && errors.Is(found.err, errNeedsRoom)
	if mine {
		found = &lookup{began: s.cluster.config.Clock.Now(), done: make(chan struct{})}
		s.cache[query] = found
	}
	s.mu.Unlock()
	if mine {
		s.perform(query, found, hasRoom)
	}
	select {
	case <-found.done:
	case <-s.ctx.Done():
		return nil, s.ctx.Err()
	}
	s.mayPass = s.mayPass || errors.Is(found.err, errMayPass)
	return found.reply, found.err
}

func (s *lookupSource) perform(query decide.Query, into *lookup, hasRoom bool) {
	defer close(into.done)
	encoded, err := s.get(s.ctx, query, hasRoom)
	into.reply, into.err = &decide.Reply{AsOf: into.began}, err
	if encoded != nil {
		into.reply = decide.NewReply(into.began, encoded, func(encoded []byte) (map[string]any, error) { return decodeReply(query, encoded) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	into.large = len(encoded) > smallLookup || errors.Is(err, errNeedsRoom)
	size := max(into.reply.Bytes, minCached) + len(query.Name) + len(query.Labels) + len(query.Fields)
	if s.cached += size; s.cached > maxCached {
		s.cache, s.cached = map[decide.Query]*lookup{query: into}, size
	}
}

// get returns nil for an object that does not exist. Its errors leave out the server's words, which would repeat a
// name that may come from an object's contents.
func (l *lookups) get(ctx context.Context, query decide.Query, hasRoom bool) ([]byte, error) {
	switch resource := l.cluster.layout.Load().catalog.resources[query.GroupResource()]; {
	case resource == nil || !slices.Contains(resource.Versions, query.Version):
		return nil, errors.New(`the cluster does not serve it in that version: take the NAME and APIVERSION from "kubectl api-resources"`)
	case query.Namespace != "" && !resource.Namespaced:
		return nil, errors.New("it is cluster-scoped, and the lookup is within a namespace")
	case query.Name == "" && l.cluster.denies(verbList, area{resource, query.Namespace}), query.Name != "" && l.cluster.denies(verbGet, area{resource, query.Namespace}):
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
		return nil, errNeedsRoom
	case len(encoded) > maxLookup:
		return nil, fmt.Errorf("the answer is larger than %d MiB: narrow it with a namespace or a selector", maxLookup>>20)
	default:
		return encoded, nil
	}
}

func (l *lookups) request(query decide.Query) *rest.Request {
	request := requestFor(l.client, query.GroupVersionResource, query.Namespace)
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
		return errors.New("lapse is forbidden to list them: grant list " + grantAdvice)
	case apierrors.IsForbidden(err):
		return errors.New("lapse is forbidden to get them: grant get " + grantAdvice)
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
		typeAsItem(&unstructured.Unstructured{Object: content}, metav1.TypeMeta{APIVersion: list.GetAPIVersion(), Kind: list.GetKind()})
	}
	return nil
}
