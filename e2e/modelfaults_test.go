package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const maxDelay = 300 * time.Millisecond

// The kinds of spell, and the other faults that are counted.
const (
	modelNoise      = "noise"            // one request in five is refused, broken off or delayed
	modelNotFound   = "plain 404"        // as a proxy gives it, with no Status
	modelUnlisted   = "discovery"        // a group leaves it, while its CRD stays
	modelSilence    = "silence"          // watches stay open and bring nothing
	modelFirstLists = "first list"       // after a kill, one resource cannot be listed
	modelAuthorizer = "authorizer error" // after a kill, reviews of one resource say no with an evaluationError
	modelKill       = "kill"
	modelCut        = "cut"
)

var (
	modelSpells     = []string{modelNoise, modelNotFound, modelUnlisted, modelFirstLists, modelSilence, modelAuthorizer}
	modelFaultNames = append([]string{modelKill, modelCut}, modelSpells...)
)

// modelSpell is a time of one kind of fault. Faults come in spells because a failing watch holds nearly everything:
// spread evenly, they would leave lapse nothing to get wrong.
type modelSpell struct {
	name   string
	victim *modelKind // nil for every resource
	// whole makes a 404 or a missing group hit lists and watches too, where otherwise it hits single objects or discovery alone.
	whole     bool
	kill, cut bool // at its start
	length    time.Duration

	from, until time.Time
}

// newModelSpell returns the ith spell of a run. The first round is short, and a long spell needs that much time left.
func newModelSpell(dice *rand.Rand, i int, left time.Duration) modelSpell {
	round := i / len(modelSpells)
	s := modelSpell{name: modelSpells[i%len(modelSpells)], whole: dice.IntN(2) == 0, length: 3 * time.Second}
	s.victim = pick(dice, modelSecrets, modelSecrets, modelConfigMaps, modelWidgets, modelWidgets, modelClusterWidgets, modelVolumes, modelPods, modelClaims,
		pick(dice, modelDeployments, modelJobs, modelCronJobs))
	if round > 0 {
		s.length, s.kill = min(pick[time.Duration](dice, 2, 3, 4, 7, 7, 13)*time.Second, max(left, time.Second)), dice.IntN(3) == 0
	}
	switch s.name {
	case modelNoise:
		s.length *= 2
		s.victim = pick(dice, nil, s.victim, modelNamespaceKind, modelPolicies) // whose watches are cut halfway
	case modelNotFound:
		s.victim, s.cut = pick(dice, modelSecrets, modelConfigMaps, modelWidgets), s.whole
	case modelUnlisted:
		s.victim, s.cut = pick(dice, modelWidgets, modelWidgets, modelWidgets, modelClusterWidgets), s.whole
	case modelSilence:
		s.victim, s.kill = pick(dice, nil, pick(dice, modelSecrets, modelConfigMaps, modelWidgets, modelPods, modelNamespaceKind)), false
		if long := oracleSilence + 8*time.Second; round%4 == 1 && left > long/2 {
			s.length = long
			s.victim = []*modelKind{nil, pick(dice, modelSecrets, modelNamespaceKind, modelWidgets)}[round/4%2]
		}
	default:
		s.kill = true
	}
	return s
}

func (s modelSpell) String() string {
	return fmt.Sprintf("%s (victim %v, whole %t, kill %t) from %s to %s", s.name, s.victim, s.whole, s.kill, oracleTime(s.from), oracleTime(s.until))
}

func (s modelSpell) hits(kind *modelKind) bool { return s.victim == nil || s.victim == kind }

// deletion is a DELETE of lapse's that the API server accepted.
type deletion struct {
	path    string
	options metav1.DeleteOptions
	sent    time.Time // when it reached the proxy, before any delay there
}

// modelWatch is a watch that the API server accepted. closed is zero while it is open.
type modelWatch struct {
	kind           *modelKind
	selector       string
	opened, closed time.Time
}

// modelList is a list, with no selector, that went through undisturbed.
type modelList struct {
	kind      *modelKind
	namespace string
	at        time.Time
}

// modelRecord is what the proxy has done and seen.
type modelRecord struct {
	spells    []modelSpell
	deletions []deletion
	watches   []modelWatch
	lists     []modelList // of custom resources
	struck    map[string]int
	failures  map[*modelKind][]time.Time // when a fault kept lapse from reading the resource
}

// faults takes all of lapse's requests. It forwards them itself, since it must see and change the answers.
type faults struct {
	*scene
	forward httputil.ReverseProxy

	mu       sync.Mutex
	random   *rand.Rand
	spell    modelSpell    // zero in a calm
	over     chan struct{} // closed at the spell's end
	met      bool          // the spell has struck
	deleting int           // DELETEs under way
	seen     modelRecord
}

func newFaults(s *scene, random *rand.Rand) *faults {
	target, err := url.Parse(s.credentials.Host)
	require.NoError(s, err)
	f := &faults{scene: s, random: random, forward: *httputil.NewSingleHostReverseProxy(target),
		seen: modelRecord{struck: map[string]int{}, failures: map[*modelKind][]time.Time{}}}
	f.forward.FlushInterval, f.forward.ErrorLog = -1, log.New(io.Discard, "", 0)
	f.forward.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(s.credentials))
	require.NoError(s, err)
	s.throughProxy().inject(everything, f.serve)
	return f
}

func (f *faults) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *faults) begin(spell modelSpell) {
	f.locked(func() {
		spell.from = time.Now()
		// A silence is in force whether or not a watch has anything to bring.
		f.spell, f.over, f.met = spell, make(chan struct{}), spell.name == modelSilence
		if f.met {
			f.seen.struck[spell.name]++
		}
	})
}

func (f *faults) end() {
	f.locked(func() {
		f.spell.until = time.Now()
		f.seen.spells, f.spell = append(f.seen.spells, f.spell), modelSpell{}
		close(f.over)
	})
}

// note counts a fault. unread is the resource that lapse could not read for it, if any.
func (f *faults) note(name string, unread *modelKind) {
	f.locked(func() {
		f.seen.struck[name]++
		f.met = f.met || name == f.spell.name
		if unread != nil {
			f.seen.failures[unread] = append(f.seen.failures[unread], time.Now())
		}
	})
}

func (f *faults) hasStruck() (met bool) {
	f.locked(func() { met = f.met })
	return met
}

func (f *faults) deleted() (count int) {
	f.locked(func() { count = len(f.seen.deletions) })
	return count
}

func (f *faults) idle() (idle bool) {
	f.locked(func() { idle = f.deleting == 0 })
	return idle
}

func (f *faults) record() (r modelRecord) {
	f.locked(func() {
		r = modelRecord{slices.Clone(f.seen.spells), slices.Clone(f.seen.deletions), slices.Clone(f.seen.watches), slices.Clone(f.seen.lists),
			maps.Clone(f.seen.struck), maps.Clone(f.seen.failures)}
	})
	return r
}

// cutWatches ends those on the resource, or with nil all.
func (f *faults) cutWatches(victim *modelKind) {
	f.note(modelCut, nil)
	f.proxy.cut(func(r request) bool {
		if r.verb != "WATCH" {
			return false
		}
		kind, _, _ := modelTarget(r.path)
		return victim == nil || kind == victim
	})
}

func (f *faults) serve(response http.ResponseWriter, r *http.Request, _ func()) {
	arrived, forward := time.Now(), f.forward
	kind, namespace, name := modelTarget(r.URL.Path)
	body, _ := io.ReadAll(r.Body) // it is in memory
	r.Body = io.NopCloser(bytes.NewReader(body))
	switch {
	case r.Method == http.MethodDelete:
		f.locked(func() { f.deleting++ })
		defer f.locked(func() { f.deleting-- })
		// The oracle needs the answer even if lapse is killed. Given a context that cannot end, ReverseProxy would heed the connection.
		ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		defer cancel()
		r = r.WithContext(ctx)
		forward.ModifyResponse = f.recordDeletion(deletion{path: r.URL.Path, sent: arrived}, body)
	case r.URL.Query().Get("watch") == "true":
		forward.ModifyResponse = f.followWatch(kind, r)
	}
	var spell modelSpell
	var roll int
	var delay time.Duration
	f.locked(func() {
		spell, roll, delay = f.spell, f.random.IntN(100), time.Duration(f.random.Int64N(int64(maxDelay)))
	})
	var unread *modelKind
	if r.Method == http.MethodGet && name == "" {
		unread = kind
	}

	switch {
	case spell.name == modelNoise && roll < 20:
		if roll >= 9 {
			unread = nil
		}
		f.note(spell.name, unread)
		modelDisturb(roll, delay)(response, r, func() { forward.ServeHTTP(response, r) })
		return
	// Half of the lists by name fail too, which is lapse's other way to read an owner.
	case spell.name == modelNotFound && kind == spell.victim && (spell.whole || name != "" || r.URL.Query().Has("fieldSelector") && roll < 50),
		spell.name == modelUnlisted && strings.HasPrefix(r.URL.Path, "/apis/"+spell.victim.Group) && (spell.whole || kind == nil):
		f.note(spell.name, unread)
		http.NotFound(response, r)
		return
	case spell.name == modelFirstLists && unread == spell.victim:
		f.note(spell.name, unread)
		answer(http.StatusInternalServerError, "")(response, r, nil)
		return
	case spell.name == modelUnlisted && r.URL.Path == "/apis":
		f.note(spell.name, spell.victim)
		forward.ModifyResponse = modelRewrite(r, func(discovery map[string]any) {
			groups, _ := discovery["items"].([]any)
			discovery["items"] = slices.DeleteFunc(groups, func(group any) bool {
				return group.(map[string]any)["metadata"].(map[string]any)["name"] == spell.victim.Group
			})
		})
	// The names stand in the body as they are, in JSON and in protobuf.
	case spell.name == modelAuthorizer && strings.HasSuffix(r.URL.Path, "/selfsubjectaccessreviews") &&
		bytes.Contains(body, []byte(spell.victim.Resource)) && bytes.Contains(body, []byte(spell.victim.Group)):
		f.note(spell.name, spell.victim)
		r.Header.Set("Accept", "application/json")
		forward.ModifyResponse = modelRewrite(r, func(review map[string]any) {
			review["status"] = map[string]any{"allowed": false, "evaluationError": "the authorization webhook does not answer"}
		})
	}
	forward.ServeHTTP(response, r)
	if query := r.URL.Query(); unread != nil && kind.custom() && r.Context().Err() == nil && query.Get("watch")+query.Get("labelSelector")+query.Get("fieldSelector") == "" {
		f.locked(func() { f.seen.lists = append(f.seen.lists, modelList{kind, namespace, arrived}) })
	}
}

// modelDisturb returns the fault for a roll under 20.
func modelDisturb(roll int, delay time.Duration) fault {
	switch {
	case roll < 1:
		return answer(http.StatusTooManyRequests, "1")
	case roll < 3:
		return answer(http.StatusInternalServerError, "")
	case roll < 5:
		return answer(http.StatusGone, "")
	}
	return func(_ http.ResponseWriter, r *http.Request, pass func()) {
		if roll >= 9 {
			time.Sleep(delay)
			pass()
			return
		}
		if roll >= 7 && r.Method != http.MethodGet {
			pass() // the request has its effect, and the answer breaks off
		}
		panic(http.ErrAbortHandler)
	}
}

// modelEdit sees the API server's answer before lapse does.
type modelEdit func(*http.Response) error

// modelRewrite edits the JSON of the answer to the request.
func modelRewrite(r *http.Request, edit func(map[string]any)) modelEdit {
	r.Header.Del("Accept-Encoding")
	r.Header.Del("If-None-Match")
	return func(answer *http.Response) error {
		var content map[string]any
		if err := json.NewDecoder(answer.Body).Decode(&content); err != nil {
			return err
		}
		edit(content)
		edited, err := json.Marshal(content)
		_ = answer.Body.Close()
		answer.Body, answer.ContentLength = io.NopCloser(bytes.NewReader(edited)), -1
		answer.Header.Del("Content-Length")
		answer.Header.Del("Etag")
		return err
	}
}

func (f *faults) recordDeletion(d deletion, body []byte) modelEdit {
	return func(answer *http.Response) error {
		if answer.StatusCode < http.StatusMultipleChoices && assert.NoError(f, json.Unmarshal(body, &d.options)) &&
			assert.True(f, d.options.Preconditions != nil && d.options.Preconditions.UID != nil, "the DELETE of %s names no UID", d.path) {
			f.locked(func() { f.seen.deletions = append(f.seen.deletions, d) })
		}
		return nil
	}
}

// followWatch records when the watch is open, and lets a silence hold it up.
func (f *faults) followWatch(kind *modelKind, r *http.Request) modelEdit {
	return func(answer *http.Response) error {
		if answer.StatusCode != http.StatusOK {
			return nil
		}
		watch := modelWatch{kind: kind, selector: r.URL.Query().Get("labelSelector"), opened: time.Now()}
		var i int
		f.locked(func() { i, f.seen.watches = len(f.seen.watches), append(f.seen.watches, watch) })
		context.AfterFunc(r.Context(), func() { f.locked(func() { f.seen.watches[i].closed = time.Now() }) })
		answer.Body = modelStream{answer.Body, func() { f.holdInSilence(r.Context(), watch) }}
		return nil
	}
}

// A silence of all resources is a proxy that forwards nothing. That of one is a connection that has died without a word,
// and spares the watches that are opened later.
func (f *faults) holdInSilence(ctx context.Context, watch modelWatch) {
	var spell modelSpell
	var over chan struct{}
	f.locked(func() { spell, over = f.spell, f.over })
	if spell.name == modelSilence && (spell.victim == nil || spell.victim == watch.kind && watch.opened.Before(spell.from)) {
		f.note(spell.name, watch.kind)
		select {
		case <-over:
		case <-ctx.Done():
		}
	}
}

// modelStream calls hold before it hands over what it has read, be that only the end.
type modelStream struct {
	io.ReadCloser
	hold func()
}

func (s modelStream) Read(buffer []byte) (int, error) {
	defer s.hold()
	return s.ReadCloser.Read(buffer)
}
