package engine

import (
	"net/http"
	"testing"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

func TestAnOutageIsPassedOverPausesTheClockOrRestartsIt(t *testing.T) {
	for _, test := range []struct {
		name                     string
		after, ran, outage, left time.Duration
	}{
		{"too brief to matter", 2 * time.Hour, 119 * time.Minute, 30 * time.Second, 30 * time.Second},
		{"short", 20 * time.Minute, 15 * time.Minute, 6 * time.Minute, 5 * time.Minute},
		{"long", 20 * time.Minute, 15 * time.Minute, 11 * time.Minute, 20 * time.Minute},
		{"as long as the duration", time.Minute, 50 * time.Second, time.Minute, time.Minute},
	} {
		for cause, interrupt := range map[string]func(*rig) (end func()){
			"lapse is down": func(r *rig) func() {
				r.kill()
				return func() { r.another().takeLead() }
			},
			"Pods cannot be read": func(r *rig) func() {
				defer r.api.CutWatches()
				return r.api.Fail(fakeapi.Request{Resource: "pods"}, http.StatusInternalServerError)
			},
		} {
			t.Run(test.name+"/"+cause, func(t *testing.T) {
				withRig(t, func(r *rig) {
					r.api.Apply(settings)
					r.api.Apply(ownPolicy, unusedFor(test.after.String()))
					r.takeLead()
					fakeapi.Pass(test.ran)
					end := interrupt(r)
					r.requireStays(settings, test.outage)
					end()
					// A crash also loses the time since the last write.
					r.requireGoesIn(settings, test.left, 35*time.Second)
				})
			})
		}
	}
}

func TestClocksThatAreLostOrDamagedStartAgain(t *testing.T) {
	const stored = "ConfigMap default/" + decide.ClocksConfigMap
	for _, lose := range []func(*rig){
		func(r *rig) { r.api.Remove(stored) },
		func(r *rig) { r.api.Apply(stored, "binaryData: {unused.v1: AQIDBAUGBwg=}") },
	} {
		withRig(t, func(r *rig) {
			r.api.Apply(settings)
			r.api.Apply(ownPolicy, unusedFor("2m"))
			r.takeLead()
			fakeapi.Pass(100 * time.Second)
			r.kill()
			lose(r)
			r.another().takeLead()
			r.requireGoesIn(settings, 2*time.Minute, 2*time.Second)
		})
	}
}

func TestAStandbyCarriesOnWithTheLeadersClocksUnlessItHasSeenAUse(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("ConfigMap ci/idle")
		r.api.Apply(settings)
		r.api.Apply(ownPolicy, unusedFor("10m"))
		r.takeLead()
		fakeapi.Pass(8 * time.Minute)
		standby := r.another()
		fakeapi.Pass(10 * time.Second)
		r.kill()
		r.api.Apply(userPod, mounting)
		fakeapi.Pass(time.Second)
		r.api.Remove(userPod)
		fakeapi.Pass(time.Second)
		standby.takeLead()
		r.requireGoesIn("ConfigMap ci/idle", 108*time.Second, 35*time.Second)
		r.requireGoesIn(settings, 7*time.Minute+36*time.Second, 2*time.Second)
	})
}

func (r *rig) breakWidgets() (heal func()) {
	defer r.api.CutWatches()
	return r.api.Fail(fakeapi.Request{Resource: "widgets.example.com"}, http.StatusInternalServerError)
}

func TestOutagesOfDifferentCausesAddUp(t *testing.T) {
	for name, interrupt := range map[string]func(*rig){
		"a holder fails, and then the policy is suspended": func(r *rig) {
			defer r.breakWidgets()()
			fakeapi.Pass(15 * time.Minute)
			r.api.Apply(ownPolicy, "spec: {suspend: true}")
			fakeapi.Pass(5 * time.Second)
		},
		"the policy is suspended beside another, and lapse restarts": func(r *rig) {
			r.api.Apply("ExpiryPolicy default/other", unusedFor("1d"))
			fakeapi.Pass(time.Second)
			r.api.Apply(ownPolicy, "spec: {suspend: true}")
			fakeapi.Pass(9 * time.Minute)
			r.kill()
			r.another().takeLead()
			fakeapi.Pass(8 * time.Minute)
		},
		"a use is seen while another holder is still unread": func(r *rig) {
			r.kill()
			defer r.breakWidgets()()
			r.another().takeLead()
			r.api.Apply(userPod, mounting)
			fakeapi.Pass(time.Minute)
			r.api.Remove(userPod)
			fakeapi.Pass(time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.api.Apply(settings)
				r.api.Apply(ownPolicy, unusedFor("12m"))
				r.takeLead()
				fakeapi.Pass(11 * time.Minute)
				interrupt(r)
				r.api.Apply(ownPolicy, "spec: {suspend: false}")
				r.requireGoesIn(settings, 12*time.Minute, 15*time.Second)
			})
		})
	}
}
