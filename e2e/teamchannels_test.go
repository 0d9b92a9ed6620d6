package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kube-lapse/lapse/decide"
)

func TestEachTeamHearsOnlyItsOwnNoticesWhileAChannelIsDead(t *testing.T) {
	r := newHelmRelease(t)
	usual, shop, dead, tenants := r.receiver(http.StatusOK), r.receiver(http.StatusOK), r.receiver(0), r.receiver(http.StatusOK)
	r.user.must(fmt.Sprintf("kubectl create namespace lapse; kubectl -n lapse create secret generic hooks --from-literal url=%s --from-literal dead=%s", shop.url, dead.url))
	r.startShared(fmt.Sprintf(`%s, warnBefore: 1h, protect: {endless: {refuse: true, groups: [keepers]}},
		notify: {url: %q, channels: {web-shop: {secretName: hooks}, dead: {secretName: hooks, secretKey: dead}, lost: {secretName: none}}}`, sharedPresets, usual.url))
	r.awaitLog("the channel lost posts nothing")
	picking := func(name, channel string) object {
		return r.apply(namespaceManifest(name, annotation(decide.NotifyAnnotation, channel)))
	}
	down := picking("down", "dead")
	r.requireDeleted(r.configMap("first", in(down), expired))
	r.until("a post hangs", func() bool { return dead.requests.Load() > 0 })

	// A tenant who may even annotate the Namespace names an address, in every place that there is.
	shopping, sly := picking("shopping", "web-shop"), picking("sly", tenants.url)
	developer := r.member("edit", "sly")
	developer.must("kubectl create secret generic hooks --from-literal url=" + tenants.url)
	r.configMap("slys", in(sly), expired, annotation(decide.NotifyAnnotation, tenants.url))
	r.configMap("soon", in(shopping), ttl("30m"))
	r.configMap("second", in(down), expired)
	r.patch(shopping, ttl("40m"))
	r.configMap("due", in(shopping), expired)
	for _, event := range []string{"warning soon", "warning shopping", "deleted due"} {
		r.awaitHeard(shop, event)
	}
	assert.NotContains(t, fmt.Sprint(r.complaints()), "cannot post", "all that has come while the first post still hung")
	r.awaitHeard(usual, "deleted slys")
	r.awaitEvent(sly, "UnknownChannel")
	dead.status.Store(http.StatusOK)
	r.awaitHeard(dead, "deleted second")
	for hook, want := range map[*receiver][]string{
		shop: {"warning soon", "warning shopping", "deleted due"}, dead: {"deleted first", "deleted second"}, usual: {"deleted slys"}, tenants: nil,
	} {
		events, _ := hook.heard()
		assert.ElementsMatch(t, want, events)
	}
	_, texts := shop.heard()
	assert.Contains(t, fmt.Sprint(texts), "`lapse ttl configmaps/soon -n shopping --extend 1d`")
	assert.NotContains(t, fmt.Sprint(r.lapse.Log()), "secret-token")

	r.step(t, "only some may keep an object for good", func(r helmRelease) { onlySomeKeepForGood(r, developer) })
}

func onlySomeKeepForGood(r helmRelease, developer terminal) {
	const refusal = "only some groups"
	r.user.must("kubectl -n sly create rolebinding keepers --clusterrole edit --group keepers")
	offer := func(document string) string {
		output, _ := developer.try("kubectl create --dry-run=server -f " + developer.write("offer", document))
		return output
	}
	for _, metadata := range [][]string{
		{protected}, {ttl("Forever")}, {annotation(decide.RenewedAtAnnotation, "soon")}, {annotation(decide.PropagationAnnotation, "none")},
		{protected, fmt.Sprintf("annotations: {%s: %s, lapse.dev/protect: x}", decide.ProtectUntilAnnotation, ago(-day))},
	} {
		assert.Contains(r, offer(manifest("v1", "ConfigMap", "x", "", metadata...)), refusal, metadata)
	}
	// Admission takes an end for readable just where the controller does, but for some that only the controller can read.
	readable := []string{"2030-01-02T03:04:05Z", " 2032-02-29t03:04:05.5+01:00 "}
	for _, end := range append(readable, "", "2030-01-02", "2030-02-30T00:00:00Z", "2100-02-29T00:00:00Z", "2030-01-02T03:04:05", "2030-01-02T24:00:00Z", "0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z") {
		o := r.configMap(unique("x"), annotation(decide.ProtectUntilAnnotation, end))
		answer := offer(manifest("v1", "ConfigMap", "x", "", protected, annotation(decide.ProtectUntilAnnotation, end)))
		assert.Equal(r, slices.Contains(readable, end), len(explain(r.user, "cm/"+o.GetName()).Mistakes) == 0, end)
		assert.Contains(r, answer, map[bool]string{true: "created", false: refusal}[slices.Contains(readable, end)], end)
	}
	const workload = "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b, %s}}, spec: {containers: [{name: a, image: a}]}}}"
	assert.Contains(r, offer(manifest("apps/v1", "Deployment", "x", fmt.Sprintf(workload, `lapse.dev/protect: "true"`))), refusal)
	assert.Contains(r, offer(manifest("apps/v1", "Deployment", "x", fmt.Sprintf(workload, `lapse.dev/protect: "true"}, annotations: {lapse.dev/protect-until: "2099-01-02T03:04:05Z"`))), refusal)
	for _, labels := range []string{"c: d", `lapse.dev/protect: "true", lapse.dev/protect-until: 2099-01-02T030405Z`} {
		assert.Contains(r, offer(manifest("apps/v1", "Deployment", "x", fmt.Sprintf(workload, labels))), "created")
	}

	developer.must("kubectl create configmap kept; lapse protect cm/kept --for 1d")
	assert.Contains(r, developer.refused("lapse protect cm/kept"), refusal)
	assert.Contains(r, developer.refused("lapse ttl cm/kept never"), refusal)
	r.awaitOutput(r.user.shell, "lapse protect cm/kept -n sly --as keeper --as-group keepers", "is protected")
	developer.must("kubectl annotate cm/kept still=editable")
	r.set("{" + sharedPresets + ", protect: {endless: {refuse: true, groups: []}}, monitoring: {dashboard: {enabled: true}}}") // the chart's own objects pass
}
