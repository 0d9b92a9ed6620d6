package engine

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

const (
	farAhead      = "2099-01-01T00:00:00Z"
	memberRenewal = "NamespaceRenewal %s/namespace"
)

func renewedAt(text string) string {
	return fmt.Sprintf("metadata: {annotations: {lapse.dev/renewed-at: %q}}", text)
}

func TestNoRenewalCarriesADeadlinePastThePolicysCap(t *testing.T) {
	withRig(t, func(r *rig) {
		began := time.Now()
		r.api.Apply("ExpiryPolicy ci/capped", "spec: {match: {resources: [configmaps]}, expire: {after: 2m, max: 5m}}")
		r.api.Apply("ConfigMap ci/plain")
		r.api.Apply("ConfigMap ci/modest", renewedAt(inTime(time.Minute)))
		r.api.Apply("ConfigMap ci/far", renewedAt(farAhead))
		r.api.Apply("ConfigMap ci/unreadable", renewedAt("soon"), "metadata: {labels: {cleanup.kyverno.io/ttl: 1m}}")
		r.api.Apply("ConfigMap ci/sly", renewedAt(farAhead))
		r.leadOnceSeen()
		r.requireGoesAt(began.Add(2*time.Minute), "ConfigMap ci/plain")
		r.requireGoesAt(began.Add(3*time.Minute), "ConfigMap ci/modest")
		fakeapi.Pass(time.Minute)
		// A renewal that vanishes makes the duration count from then, but not past the cap.
		r.api.Apply("ConfigMap ci/sly", "metadata: {annotations: {lapse.dev/renewed-at: null}}")
		r.restart().requireGoesAt(began.Add(5*time.Minute), "ConfigMap ci/far", "ConfigMap ci/unreadable", "ConfigMap ci/sly")
	})
}

func TestAnOldObjectThatComesUnderACapStillGetsItsTimeAndAnEditMovesTheCap(t *testing.T) {
	withRig(t, func(r *rig) {
		const policy = "spec: {match: {resources: [configmaps], selector: {matchLabels: {class: a}}}, expire: {after: 1m, max: %s}}"
		began := time.Now()
		r.api.Apply("ExpiryPolicy ci/capped", fmt.Sprintf(policy, "2m"))
		r.api.Apply("ConfigMap ci/old")
		r.api.Apply("ConfigMap ci/far", renewedAt(farAhead), "metadata: {labels: {class: a}}")
		r.leadOnceSeen()
		fakeapi.Pass(90 * time.Second)
		r.api.Apply("ExpiryPolicy ci/capped", fmt.Sprintf(policy, "3m"))
		r.requireGoesAt(began.Add(3*time.Minute), "ConfigMap ci/far")
		r.api.Apply("ConfigMap ci/old", "metadata: {labels: {class: a}}")
		graceEnd := time.Now().Add(time.Minute)
		fakeapi.Pass(20 * time.Second)
		r.api.Apply("ConfigMap ci/old", renewedAt(farAhead))
		r.restart().requireGoesAt(graceEnd, "ConfigMap ci/old")
	})
}

func (r *rig) renewInside(namespace, at string) {
	r.api.Apply(fmt.Sprintf(memberRenewal, namespace), fmt.Sprintf("spec: {renewedAt: %q}", at))
}

func TestMembersRenewANamespaceOnlyUnderACapAndNothingTakesThatBack(t *testing.T) {
	withRig(t, func(r *rig) {
		began := time.Now()
		r.api.Apply("ClusterExpiryPolicy capped", `spec: {match: {resources: [namespaces], names: ["pr-*"]}, expire: {after: 1m, max: 5m}}`)
		r.api.Apply("ClusterExpiryPolicy uncapped", "spec: {match: {resources: [namespaces], names: [fixed]}, expire: {after: 1m}}")
		for _, name := range []string{"fixed", "pr-far", "pr-lost"} {
			r.api.Apply("Namespace " + name)
			r.renewInside(name, farAhead)
		}
		r.api.Apply("Namespace pr-late")
		r.leadOnceSeen()
		fakeapi.Pass(30 * time.Second)
		r.renewInside("pr-late", inTime(90*time.Second))
		r.api.Apply(fmt.Sprintf(memberRenewal, "pr-far"), dueLabel)
		r.requireGoesAt(began.Add(time.Minute), "Namespace fixed")
		r.api.Remove(fmt.Sprintf(memberRenewal, "pr-lost"))
		r = r.restart()
		r.requireGoesAt(began.Add(3*time.Minute), "Namespace pr-late")
		assert.NotNil(t, r.api.Get(fmt.Sprintf(memberRenewal, "pr-far")), "lapse never deletes a renewal by itself")
		r.requireGoesAt(began.Add(5*time.Minute), "Namespace pr-far", "Namespace pr-lost")
	})
}

func TestARenewalThatNoWatchHasBroughtOrThatCannotBeReadKeepsItsNamespace(t *testing.T) {
	withRig(t, func(r *rig) {
		const resource = "namespacerenewals.lapse.dev"
		began := time.Now()
		r.api.Apply("ClusterExpiryPolicy capped", `spec: {match: {resources: [namespaces], names: ["pr-*"]}, expire: {after: 1m, max: 5m}}`)
		r.api.Apply("Namespace pr-unseen")
		r.api.Apply("Namespace pr-unread")
		r.leadOnceSeen()
		heal := r.api.Fail(fakeapi.Request{Verb: "get", Resource: resource, Namespace: "pr-unread"}, http.StatusInternalServerError)
		fakeapi.Pass(59 * time.Second)
		r.api.Mute(resource)
		r.renewInside("pr-unseen", inTime(time.Minute+time.Second))
		fakeapi.Pass(5 * time.Second)
		r.api.Mute("")
		fakeapi.Pass(time.Minute)
		assert.NotNil(t, r.api.Get("Namespace pr-unread"))
		heal()
		fakeapi.Pass(10 * time.Second)
		assert.Nil(t, r.api.Get("Namespace pr-unread"))
		r.requireGoesAt(began.Add(3*time.Minute), "Namespace pr-unseen")
	})
}
