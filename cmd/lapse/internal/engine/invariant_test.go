package engine

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

// history drives a rig at random, and knows what must become of each object.
type history struct {
	*rig
	*rand.Rand
	configMaps *decide.Resource // as the controller knows them
	heal       []func()
	paused     bool
	subject    map[string]*subject // by name
}

// subject is a ConfigMap, which may own a Secret of its name.
type subject struct {
	namespace                   string
	due                         time.Time // zero without the label
	doomed, protected, holdsOne bool
}

func (s *subject) stays() bool { return s.protected || s.holdsOne || s.due.IsZero() && !s.doomed }

func TestEveryKeyWithADeadlineIsInExactlyOnePlaceAndAllThatIsDueGoes(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			withRig(t, func(r *rig) {
				h := &history{rig: r, Rand: rand.New(rand.NewPCG(seed, 13)), subject: map[string]*subject{}}
				served, err := r.cluster.Resources(r.Context())
				require.NoError(r, err)
				h.configMaps = decide.Named(served, func(each *decide.Resource) bool { return each.Resource == "configmaps" })[0]
				r.api.Apply("Namespace qa")
				h.setPolicy()
				r.takeLead()
				for range 250 {
					h.step()
					fakeapi.Pass([]time.Duration{0, 0, 10 * time.Millisecond, 300 * time.Millisecond, 2 * time.Second}[h.IntN(5)])
					h.checkPlaces()
				}
				h.mend()
				fakeapi.Pass(20 * time.Second) // less than a recheck takes, so each must have been woken
				h.checkOutcome()
			})
		})
	}
}

func (h *history) step() {
	h.checkSurvivors()
	switch roll := h.IntN(100); {
	case roll < 70:
		h.changeSubject(fmt.Sprint("object-", h.IntN(25)))
	case roll < 74:
		h.standBy()
	case roll < 82:
		h.takeLead()
	case roll < 85:
		h.api.CutWatches()
	case roll < 89:
		pattern := []fakeapi.Request{{Verb: "delete"}, {Verb: "list", Resource: "secrets"}, {Verb: "get"}, {Verb: "patch"}, {Verb: "discover"}}[h.IntN(5)]
		h.heal = append(h.heal, h.api.Fail(pattern, http.StatusInternalServerError))
		time.AfterFunc(2*time.Second, h.heal[len(h.heal)-1])
	case roll < 92:
		h.setPaused(!h.paused)
	case roll < 96:
		h.api.Apply("Namespace qa", fakeapi.Protect([]string{"", "true"}[h.IntN(2)]))
	default:
		h.setPolicy()
	}
}

func (h *history) setPaused(paused bool) {
	h.paused = paused
	h.api.Apply("ConfigMap default/"+decide.OwnConfigMap, fmt.Sprintf("metadata: {annotations: {%s: '%t'}}", decide.PausedAnnotation, paused))
}

func (h *history) setPolicy() {
	h.api.Apply("ClusterExpiryPolicy doomed", fmt.Sprintf(
		"spec: {match: {resources: [configmaps], selector: {matchLabels: {class: doomed}}}, expire: {after: 0s}, limits: {maxDeletes: %d, deletesPerSecond: 20}}", 1000+h.IntN(1000)))
}

func (h *history) changeSubject(name string) {
	s := h.subject[name]
	if s == nil {
		s = &subject{namespace: []string{"ci", "qa"}[h.IntN(2)]}
		h.subject[name] = s
		h.api.Apply("ConfigMap " + s.namespace + "/" + name)
	}
	object, dependent := "ConfigMap "+s.namespace+"/"+name, "Secret "+s.namespace+"/"+name
	switch h.IntN(7) {
	case 0, 1:
		s.due = time.Now().Add(time.Duration(h.IntN(4)) * time.Second).Truncate(time.Second)
		h.api.Apply(object, fakeapi.TTL(s.due.UTC().Format("2006-01-02T150405Z")))
	case 2:
		s.due = time.Time{}
		h.api.Apply(object, fakeapi.TTL(""))
	case 3:
		s.doomed = !s.doomed
		h.api.Apply(object, fakeapi.Label("class", map[bool]string{true: "doomed"}[s.doomed]))
	case 4:
		s.protected = !s.protected
		h.api.Apply(object, fakeapi.Protect(map[bool]string{true: "true"}[s.protected]))
	default:
		if s.holdsOne = !s.holdsOne; s.holdsOne {
			h.api.Apply(dependent, fakeapi.Protect("true"), h.api.OwnedBy(object))
		} else {
			h.api.Remove(dependent)
		}
	}
}

// checkSurvivors forgets the subjects that have gone, which must have been due. The controller is at rest.
func (h *history) checkSurvivors() {
	for name, s := range h.subject {
		if h.api.Get("ConfigMap "+s.namespace+"/"+name) == nil {
			require.False(h, s.stays() || !s.doomed && s.due.After(time.Now()), "%s has gone: %+v", name, s)
			delete(h.subject, name)
		}
	}
}

func (h *history) checkPlaces() {
	places := h.scheduler.Places()
	for key, found := range places {
		require.Len(h, found, 1, key.Path)
	}
	for name, s := range h.subject {
		key := decide.Key{Resource: h.configMaps, Path: s.namespace + "/" + name}
		if deadline, _ := h.decider.Deadline(h.cluster.Records(key), time.Now()); !deadline.IsZero() {
			require.Contains(h, places, key, "%s has a deadline, and is nowhere", key)
		}
	}
}

func (h *history) mend() {
	for _, heal := range h.heal {
		heal()
	}
	h.setPaused(false)
	h.api.Apply("Namespace qa", fakeapi.Protect(""))
	h.takeLead()
}

func (h *history) checkOutcome() {
	h.checkSurvivors()
	h.checkPlaces()
	waiting := 0
	for name, s := range h.subject {
		assert.True(h, s.stays(), "%s has not gone: %+v", name, s)
		if s.doomed || !s.due.IsZero() {
			waiting++
		}
	}
	assert.Len(h, h.scheduler.Places(), waiting, "no key is left behind")
	assert.Greater(h, h.api.Count(fakeapi.Request{Verb: "delete"}), 10)
}
