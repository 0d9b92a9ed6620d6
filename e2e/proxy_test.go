package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// request is one that lapse sent through the proxy.
type request struct {
	at           time.Time
	verb, path   string // verb is the HTTP method, or WATCH
	query        url.Values
	accept, body string
	ctx          context.Context // ends with the request
	cut          context.CancelFunc
}

// filter picks requests.
type filter func(request) bool

func sent(verb, pathSuffix string) filter {
	return func(r request) bool { return r.verb == verb && strings.HasSuffix(r.path, pathSuffix) }
}

func deleteOf(o object) filter { return sent(http.MethodDelete, "/"+o.GetName()) }

func readsOf(resource string) filter {
	return func(r request) bool { return sent(http.MethodGet, "/"+resource)(r) || sent("WATCH", "/"+resource)(r) }
}

// renewsAWatch picks the watches that go on from a known version, and so cost no list.
func renewsAWatch(r request) bool {
	return r.verb == "WATCH" && r.query.Get("resourceVersion") != "" && !r.query.Has("sendInitialEvents")
}

// fault stands in for the API server. It may call pass to let the request through after all.
type fault func(response http.ResponseWriter, r *http.Request, pass func())

func answer(status int, retryAfter string) fault {
	return func(response http.ResponseWriter, _ *http.Request, _ func()) {
		response.Header().Set("Content-Type", "text/plain")
		if retryAfter != "" {
			response.Header().Set("Retry-After", retryAfter)
		}
		response.WriteHeader(status)
	}
}

func hang(_ http.ResponseWriter, r *http.Request, _ func()) { <-r.Context().Done() }

type injection struct {
	filter filter
	fault  fault
}

// proxy stands between lapse and the API server, to record requests and to disturb them.
type proxy struct {
	mu         sync.Mutex
	requests   []request
	injections []*injection
	silences   []silence
	forward    http.Handler
}

// throughProxy comes before start.
func (s *scene) throughProxy() *proxy {
	s.Helper()
	target, err := url.Parse(s.credentials.Host)
	require.NoError(s, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval, forward.ErrorLog = -1, log.New(io.Discard, "", 0)
	forward.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(s.credentials))
	require.NoError(s, err)

	s.proxy = &proxy{forward: forward}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		s.proxy.serve(response, r, forward)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, forward.ErrorLog
	server.StartTLS()
	s.Cleanup(server.Close)
	s.credentials.Host = server.URL
	s.credentials.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return s.proxy
}

func (p *proxy) serve(response http.ResponseWriter, r *http.Request, forward http.Handler) {
	ctx, cut := context.WithCancel(r.Context())
	defer cut()
	body, _ := io.ReadAll(r.Body)
	r = r.WithContext(ctx)
	r.Body = io.NopCloser(bytes.NewReader(body))
	seen := request{time.Now(), r.Method, r.URL.Path, r.URL.Query(), r.Header.Get("Accept"), string(body), ctx, cut}
	if seen.query.Get("watch") == "true" {
		seen.verb = "WATCH"
	}
	p.mu.Lock()
	p.requests = append(p.requests, seen)
	i := slices.IndexFunc(p.injections, func(injected *injection) bool { return injected.filter(seen) })
	handle := fault(func(_ http.ResponseWriter, _ *http.Request, pass func()) { pass() })
	if i >= 0 {
		handle = p.injections[i].fault
	}
	p.mu.Unlock()
	handle(response, r, func() {
		forward.ServeHTTP(gatedResponse{response, func() { p.awaitSound(seen) }}, r)
		p.awaitSound(seen) // the end of a stream is news too
	})
}

// inject applies the fault to the requests that the filter picks, until heal is called.
func (p *proxy) inject(filter filter, fault fault) (heal func()) {
	added := &injection{filter: filter, fault: fault}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.injections = append(p.injections, added)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.injections = slices.DeleteFunc(p.injections, func(other *injection) bool { return other == added })
	}
}

// holdUp delays the requests that the filter picks until release is called.
func (p *proxy) holdUp(filter filter) (release func()) {
	released := make(chan struct{})
	p.inject(filter, func(_ http.ResponseWriter, r *http.Request, pass func()) {
		select {
		case <-released:
			pass()
		case <-r.Context().Done():
		}
	})
	return func() { close(released) }
}

// cut ends the open requests that the filter picks.
func (p *proxy) cut(filter filter) {
	for _, r := range p.seen(filter) {
		r.cut()
	}
}

func (p *proxy) seen(filter filter) []request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests), func(r request) bool { return !filter(r) })
}

func (s *scene) awaitRequests(count int, filter filter) []request {
	s.Helper()
	s.until("lapse has sent the requests", func() bool { return len(s.proxy.seen(filter)) >= count })
	return s.proxy.seen(filter)
}

func (s *scene) deleteOptions(r request) (options metav1.DeleteOptions) {
	s.Helper()
	require.NoError(s, json.Unmarshal([]byte(r.body), &options))
	return options
}
