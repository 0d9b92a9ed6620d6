package engine

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
	"github.com/kube-lapse/lapse/informers"
)

// rig is a controller on fake time, before an API server in memory.
type rig struct {
	*testing.T
	*Engine
	api    *fakeapi.Server
	output *fakeapi.Output
	resign func()
	// kill ends the process with no last write.
	kill   func()
	adjust []func(*Config)
}

// slowToAnswer keeps a key with its worker while the watch shows what has become of the object.
type slowToAnswer struct{ *fakeapi.Server }

func (s slowToAnswer) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodDelete {
		defer time.Sleep(200 * time.Millisecond)
	}
	return s.Server.RoundTrip(request)
}

// withRig runs the test with a controller that has an election, and is a standby until takeLead.
func withRig(t *testing.T, test func(*rig), adjust ...func(*Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		api, output := fakeapi.New(t), &fakeapi.Output{}
		t.Cleanup(func() {
			if t.Failed() {
				t.Log(output)
			}
		})
		test(startRig(t, api, output, adjust...))
	})
}

// another starts a second process.
func (r *rig) another() *rig { return startRig(r.T, r.api, r.output, r.adjust...) }

func startRig(t *testing.T, api *fakeapi.Server, output *fakeapi.Output, adjust ...func(*Config)) *rig {
	t.Helper()
	r, config := &rig{T: t, api: api, output: output, adjust: adjust}, api.REST()
	config.Transport = slowToAnswer{api}
	settings := Config{
		REST: config, DeleteRate: 100, DeleteBurst: 100, Workers: 4, StuckAfter: time.Hour, MaxClockSkew: time.Minute, DiscoveryInterval: 30 * time.Second,
		Own: types.NamespacedName{Namespace: "default", Name: decide.OwnConfigMap}, Lease: types.NamespacedName{Namespace: "default", Name: "lapse"},
		Settings: func(informers.Granted) map[string]string { return map[string]string{decide.SettingsKey: "{}"} }, Log: output.Log(), Audit: output,
	}
	for _, each := range adjust {
		each(&settings)
	}
	var err error
	r.Engine, err = New(settings)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, r.cluster.Run(ctx, &listener{Engine: r.Engine}, r.rules)) })
	r.kill = func() {
		r.standBy()
		cancel()
		running.Wait()
	}
	t.Cleanup(r.kill)
	<-r.cluster.Synced()
	return r
}

func (r *rig) takeLead() {
	if r.resign != nil {
		return
	}
	lease, lose := context.WithCancel(r.Context())
	var leading sync.WaitGroup
	leading.Go(func() { r.lead(r.Context(), lease) })
	r.resign = func() {
		lose()
		leading.Wait()
	}
}

func (r *rig) standBy() {
	if r.resign != nil {
		r.resign()
		r.resign = nil
	}
}
