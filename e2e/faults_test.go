package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// lostRoute is the 404 of a proxy that does not know the path.
func lostRoute(response http.ResponseWriter, r *http.Request, _ func()) { http.NotFound(response, r) }

func answerJSON(code int, body any) fault {
	return func(response http.ResponseWriter, _ *http.Request, _ func()) {
		response.Header().Set("Content-Type", "application/json")
		response.WriteHeader(code)
		_ = json.NewEncoder(response).Encode(body) // lapse may have hung up
	}
}

// answerStatus fails as the API server itself does.
func answerStatus(status metav1.Status) fault {
	status.APIVersion, status.Kind, status.Status = "v1", "Status", metav1.StatusFailure
	return answerJSON(int(status.Code), status)
}

func answerReview(kind string, status map[string]any) fault {
	return answerJSON(http.StatusCreated, map[string]any{"apiVersion": "authorization.k8s.io/v1", "kind": kind, "status": status})
}

// failedReads are answers that say nothing of what exists.
func failedReads() map[string]fault {
	return map[string]fault{"500": answer(http.StatusInternalServerError, ""), "plain 404": lostRoute, "no answer": hang}
}

// breakReads is inject that also ends the open watches. So does its heal, for the requests that hang.
func (p *proxy) breakReads(filter filter, fault fault) (heal func()) {
	remove := p.inject(filter, fault)
	p.cut(filter)
	return func() {
		remove()
		p.cut(filter)
	}
}

// hideGroup takes an API group out of discovery, in both of its formats.
func (p *proxy) hideGroup(group string) (heal func()) {
	return p.inject(sent(http.MethodGet, "/apis"), func(response http.ResponseWriter, r *http.Request, pass func()) {
		r.Header.Del("Accept-Encoding")
		recorded := httptest.NewRecorder()
		p.forward.ServeHTTP(recorded, r)
		var document map[string]any
		if err := json.Unmarshal(recorded.Body.Bytes(), &document); err != nil {
			answer(http.StatusBadGateway, "")(response, r, pass)
			return
		}
		for _, field := range []string{"items", "groups"} {
			if entries, found := document[field].([]any); found {
				document[field] = slices.DeleteFunc(entries, func(entry any) bool {
					text, _ := json.Marshal(entry) // it has just been parsed
					return strings.Contains(string(text), `"name":"`+group+`"`)
				})
			}
		}
		response.Header().Set("Content-Type", recorded.Header().Get("Content-Type"))
		response.WriteHeader(recorded.Code)
		_ = json.NewEncoder(response).Encode(document) // lapse may have hung up
	})
}

type silence struct {
	filter filter
	ended  chan struct{}
}

// mute accepts the requests that the filter picks and keeps them open, but forwards no more of their answers until heal is called.
func (p *proxy) mute(filter filter) (heal func()) {
	added := silence{filter, make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silences = append(p.silences, added)
	return func() { close(added.ended) }
}

func (p *proxy) awaitSound(r request) {
	p.mu.Lock()
	silences := slices.Clone(p.silences)
	p.mu.Unlock()
	for _, each := range silences {
		if each.filter(r) {
			select {
			case <-each.ended:
			case <-r.ctx.Done():
			}
		}
	}
}

// gatedResponse waits before each write.
type gatedResponse struct {
	http.ResponseWriter
	wait func()
}

func (g gatedResponse) Write(data []byte) (int, error) {
	g.wait()
	return g.ResponseWriter.Write(data)
}

// Unwrap lets the reverse proxy flush.
func (g gatedResponse) Unwrap() http.ResponseWriter { return g.ResponseWriter }
