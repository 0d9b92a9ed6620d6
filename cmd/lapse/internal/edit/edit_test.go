package edit

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/engine"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/review"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
	"github.com/kube-lapse/lapse/informers"
)

type rig struct {
	t   *testing.T
	api *fakeapi.Server
	// granted is what the controller may do.
	granted informers.Granted
}

func withRig(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(&rig{t: t, api: fakeapi.New(t)}) })
}

// apply changes ConfigMaps in the namespace ci, and returns how long each has left.
func (r *rig) apply(change Change, names ...string) (left []time.Duration, err error) {
	config := dynamic.ConfigFor(r.api.REST())
	config.GroupVersion, config.APIPath = &corev1.SchemeGroupVersion, "/api"
	client, err := rest.RESTClientFor(config)
	require.NoError(r.t, err)
	var targets []Target
	for _, name := range names {
		targets = append(targets, Object(&resource.Info{
			Client: client, Namespace: "ci", Name: name, Object: r.api.Get("ConfigMap ci/" + name).DeepCopy(),
			Mapping: &meta.RESTMapping{Resource: corev1.SchemeGroupVersion.WithResource("configmaps"), Scope: meta.RESTScopeNamespace},
		}))
	}
	advisor, err := review.NewAdvisor(review.Config{REST: r.api.REST(), Now: time.Now, Controller: func(context.Context) (preview.Controller, []string, error) {
		return preview.Controller{Config: engine.Config{REST: r.api.REST()}, Granted: r.granted}, nil, nil
	}})
	require.NoError(r.t, err)
	err = New(Config{
		Advisor: advisor, REST: r.api.REST(), Now: time.Now,
		Changed: func(_ Target, verdict Outcome) error {
			if verdict.Deletes {
				left = append(left, time.Until(verdict.Deadline))
			}
			return nil
		},
	}).Apply(r.t.Context(), change, targets)
	return left, err
}

func (r *rig) setTTL(text string, names ...string) ([]time.Duration, error) {
	change, err := SetTTL(text)
	require.NoError(r.t, err)
	return r.apply(change, names...)
}

func TestADurationCountsFromNowAndAnExtensionFromTheDeadline(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("ConfigMap ci/a")
		time.Sleep(24 * time.Hour)
		_, err := r.apply(Extend(time.Hour), "a")
		require.ErrorContains(r.t, err, "no TTL label")
		for _, text := range []string{"2h", time.Now().Add(2 * time.Hour).Format(time.RFC3339)} {
			set, setErr := r.setTTL(text, "a")
			extended, extendErr := r.apply(Extend(time.Hour), "a")
			require.NoError(r.t, errors.Join(setErr, extendErr))
			assert.Equal(r.t, []time.Duration{2 * time.Hour, 3 * time.Hour}, append(set, extended...))
		}
		left, err := r.apply(RemoveTTL(), "a")
		require.NoError(r.t, err)
		assert.Empty(r.t, left)
		assert.Empty(r.t, r.api.Get("ConfigMap ci/a").GetLabels())
	})
}

func TestATTLThatAPolicyWouldCutShortIsGivenToNoneOfTheObjects(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("ConfigMap ci/a")
		r.api.Apply("ConfigMap ci/b")
		r.api.Apply("ExpiryPolicy ci/soon", "spec: {match: {resources: [configmaps], names: [b]}, expire: {after: 1h}}")
		_, err := r.setTTL("1d", "a", "b")
		require.ErrorContains(r.t, err, "ExpiryPolicy/ci/soon deletes it before")
		assert.Empty(r.t, r.api.Get("ConfigMap ci/a").GetLabels())
	})
}

func TestAProtectionThatLapseCouldNotSeeIsRefusedForThatObjectAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.granted = informers.Granted{"": {"namespaces": "list,watch", "deployments.apps": "list,watch,delete"}}
		r.api.Apply("Deployment ci/owner")
		r.api.Apply("ConfigMap ci/owned", r.api.OwnedBy("Deployment ci/owner"))
		r.api.Apply("ConfigMap ci/alone")
		_, err := r.apply(Protect(0, ""), "owned", "alone")
		require.ErrorContains(r.t, err, "configmaps/owned: lapse has no right to list configmaps")
		assert.Empty(r.t, r.api.Get("ConfigMap ci/owned").GetLabels())
		assert.Contains(r.t, r.api.Get("ConfigMap ci/alone").GetLabels(), decide.ProtectLabel)
		_, err = r.apply(Unprotect(), "alone")
		require.NoError(r.t, err)
		assert.Empty(r.t, r.api.Get("ConfigMap ci/alone").GetLabels())
	})
}

func TestATTLThatAPolicyOnAgeWouldCutShortAtALaterTickIsRefused(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("ConfigMap ci/a")
		r.api.Apply("ExpiryPolicy ci/old", `spec: {match: {resources: [configmaps]}, schedule: "0 * * * *",
			conditions: [{name: old, expression: "now - timestamp(object.metadata.creationTimestamp) > duration('50h30m')"}]}`)
		_, err := r.setTTL("10d", "a")
		require.ErrorContains(r.t, err, "even with that TTL, at "+preview.Stamp(time.Now().Add(51*time.Hour)))
		left, err := r.setTTL("2d", "a")
		require.NoError(r.t, err)
		assert.Equal(r.t, []time.Duration{48 * time.Hour}, left)
	})
}

func TestATTLIsRefusedInANamespaceThatGoesWithItsOwner(t *testing.T) {
	withRig(t, func(r *rig) {
		r.granted = informers.Granted{"": {"namespaces": "get,list,watch", "configmaps": "list,watch,delete", "clusterroles.rbac.authorization.k8s.io": "get,list,watch,delete"}}
		r.api.Apply("ClusterRole owner", fakeapi.Label(decide.TTLLabel, "2h"))
		r.api.Apply("Namespace ci", r.api.OwnedBy("ClusterRole owner"))
		r.api.Apply("ConfigMap ci/a")
		_, err := r.setTTL("10d", "a")
		require.ErrorContains(r.t, err, "goes in 2h with its owner")
	})
}
