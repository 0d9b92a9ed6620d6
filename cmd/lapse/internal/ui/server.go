// Package ui serves the pages of "lapse ui". It shows what the commands' own code answers, and decides nothing.
package ui

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/review"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/stop"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/archive"
)

const (
	maxForm     = 16 << 10
	maxAddress  = 16 << 10
	headerLimit = 10 * time.Second
	// contentPolicy lets a page load nothing but its own style sheet and script.
	contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// Config is what a Server needs. Its functions must be safe for concurrent use.
type Config struct {
	// Listener is on loopback.
	Listener net.Listener
	// REST has the user's credentials, and Context names them.
	REST    *rest.Config
	Context string
	// Home is lapse's own namespace, and Namespace the user's.
	Home, Namespace string
	// Everywhere and OnlyNamespace settle what the pages cover. Without either, the user's rights do.
	Everywhere, OnlyNamespace bool
	ReadOnly                  bool
	// Archive may be nil.
	Archive *archive.Archive

	// Advisor returns a new one, which counts the objects that it reads.
	Advisor func(*atomic.Int64) (*review.Advisor, error)
	Resolve func(ctx context.Context, name string) (*decide.Resource, error)
	Mapper  func() (meta.RESTMapper, error)
	Now     func() time.Time
}

// Server serves one user, for one run.
type Server struct {
	config   Config
	secret   string
	user     string
	pages    pages
	readings *readings
	// messages holds the outcomes of actions, for the page that follows each.
	messages *cache.LRUExpireCache
	// zone is the browser's, once its script has told that.
	zone atomic.Pointer[time.Location]
}

// New fails if the cluster cannot be reached.
func New(ctx context.Context, config Config) (*Server, error) {
	advisor, err := config.Advisor(nil)
	if err == nil {
		_, err = advisor.Controller(ctx)
	}
	if err != nil {
		return nil, err
	}
	config.Everywhere = config.Everywhere || !config.OnlyNamespace && advisor.May(ctx, authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods"})
	s := &Server{config: config, secret: rand.Text(), user: stop.User(ctx, config.REST), readings: newReadings(), messages: cache.NewLRUExpireCache(maxMessages)}
	s.zone.Store(time.Local) //nolint:gosmopolitan // the browser is on this machine
	s.pages, err = parsePages()
	return s, err
}

func (s *Server) origin() string { return "http://" + s.config.Listener.Addr().String() }

// Address returns that of the first page, with the secret.
func (s *Server) Address() string { return s.origin() + "/" + s.secret + "/" }

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", s.view(s.showPlan))
	routes.HandleFunc("GET /object", s.view(s.showObject))
	routes.HandleFunc("GET /policies", s.view(s.showPolicies))
	routes.HandleFunc("GET /archive", s.view(s.showArchive))
	routes.HandleFunc("GET /restore", s.previewRestore)
	routes.Handle("GET /assets/", http.FileServerFS(assets))
	for path, action := range map[string]action{
		"extend": s.extend, "protect": s.protect, "unprotect": s.unprotect, "pause": s.pause, "resume": s.resume, "restore": s.restore,
	} {
		routes.HandleFunc("POST /"+path, s.perform(action))
	}
	server := &http.Server{
		Handler: s.guard(routes), ReadHeaderTimeout: headerLimit, MaxHeaderBytes: maxAddress, BaseContext: func(net.Listener) context.Context { return ctx },
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	defer s.readings.close()
	go s.plan(ctx, s.scope("")) // the first reading need not wait for a browser
	if err := server.Serve(s.config.Listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// guard lets in only the user's own browser, on this server's own pages. The secret is in the path and not in a cookie,
// which a browser would send to every other port too.
func (s *Server) guard(next http.Handler) http.Handler {
	next = http.StripPrefix("/"+s.secret, next)
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin", "Cache-Control": "no-store",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		} {
			response.Header().Set(name, value)
		}
		given, _, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/"), "/")
		origin, site := request.Header.Get("Origin"), request.Header.Get("Sec-Fetch-Site")
		switch {
		case request.Host != s.config.Listener.Addr().String():
			http.Error(response, "This is served only under the address that lapse ui has printed.", http.StatusForbidden)
		case subtle.ConstantTimeCompare([]byte(given), []byte(s.secret)) != 1:
			http.Error(response, "Open the whole address that lapse ui has printed. Each run has a new one.", http.StatusForbidden)
		case origin != "" && origin != s.origin() || site != "" && site != "same-origin" && site != "none":
			http.Error(response, "A request from another site is refused. Paste the address into the browser.", http.StatusForbidden)
		case request.Method != http.MethodGet && request.Method != http.MethodHead && s.config.ReadOnly:
			http.Error(response, "lapse ui runs with --read-only, so it changes nothing.", http.StatusForbidden)
		case request.URL.Path == "/"+s.secret:
			http.Redirect(response, request, s.Address(), http.StatusFound)
		default:
			request.Body = http.MaxBytesReader(response, request.Body, maxForm)
			next.ServeHTTP(response, request)
		}
	})
}

// scope returns the namespace to read for a view of that one. It is empty for all.
func (s *Server) scope(namespace string) string {
	switch {
	case s.config.Everywhere:
		return ""
	case namespace == "":
		return s.config.Namespace
	default:
		return namespace
	}
}
