package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
)

// step runs part of a test that shares one install.
func (r helmRelease) step(t *testing.T, name string, test func(helmRelease)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		own := *r.scene
		own.TB = t
		test(helmRelease{&own, own.terminal()})
	})
}

// team makes a namespace, and returns it with the terminal of one of its developers.
func (r helmRelease) team(name string, metadata ...string) (object, terminal) {
	r.Helper()
	return r.apply(namespaceManifest(name, metadata...)), r.member("edit", name)
}

func TestADeveloperIsToldTheTruthAndCanHelpThemselves(t *testing.T) {
	r := newHelmRelease(t)
	r.startShared(sharedPresets + ", warnBefore: 1h, protect: {max: 30d}")
	r.step(t, "a cluster policy that they cannot read", aHiddenPolicyGivesTheDeadline)
	r.step(t, "a Namespace that goes first", aNamespaceTakesItsContentsAlong)
	r.step(t, "the command in a warning", theCommandInAWarningExtends)
	r.step(t, "a label from a chart", anExtensionOutlastsADeploy)
	r.step(t, "the cap", nothingPassesTheCap)
	r.step(t, "a protection that ends", aProtectionEnds)
	r.step(t, "other namespaces", nothingIsLearntOfOthers)
	r.step(t, "reports", reportsPickAndEscape)
	namespace, developer := r.team("alone")
	r.step(t, "a conversion webhook that is down", whatOnlyTheControllerKnows)
	r.configMap("mine", in(namespace), ttl("1d"))
	require.NoError(t, r.lapse.Stop())
	assert.Regexp(t, `(?s)nothing can be promised.*clusterexpirypolicies.lapse.dev cannot be read`, developer.refused("lapse ttl cm/mine 2d"))
	assert.Equal(t, "1d", developer.must(`kubectl get cm/mine -o 'jsonpath={.metadata.labels.cleanup\.kyverno\.io/ttl}'`))
	assert.Contains(t, developer.refused("lapse ttl cm/mine --extend 1d"), "the controller gives no answer")
	planned := decode[plan](developer, "lapse plan -o json")
	for _, told := range []verdict{explain(developer, "cm/mine").verdict, planned.Items[0]} {
		assert.Equal(t, "Unknown", told.Reason)
		assert.Zero(t, told.Deadline)
	}
	assert.Contains(t, fmt.Sprint(planned.Notes), "promises nothing")
	assert.Contains(t, developer.must("lapse protect cm/mine; lapse unprotect cm/mine"), "cannot be known")
	requireGoesIn(r.user, "cm/mine -n alone", day)
}

func aHiddenPolicyGivesTheDeadline(r helmRelease) {
	namespace, developer := r.team("hidden")
	r.awaitReason(r.clusterPolicy("short", "match: {resources: [configmaps], namespaces: [hidden], names: [x]}", "expire: {after: 10s}"), "Active")
	o := r.configMap("x", in(namespace))
	deadline := o.GetCreationTimestamp().Add(10 * time.Second)
	refusal := developer.refused("lapse ttl cm/x 2d")
	assert.Regexp(r, `ClusterExpiryPolicy/short deletes it before.*It goes in \d+s, at `+deadline.UTC().Format(time.RFC3339), refusal)
	planned := decode[plan](developer, "lapse plan -o json")
	require.Len(r, planned.Items, 1)
	assert.True(r, deadline.Equal(planned.Items[0].Deadline))
	assert.Empty(r, planned.Notes)
	assert.True(r, deadline.Equal(r.awaitAudit(o, "deleted", "Expired").Deadline))

	assert.Contains(r, developer.refused("kubectl -n lapse get configmap lapse"), "Forbidden", "being logged in is not enough")
	assert.Contains(r, developer.refused("kubectl get clusterexpirypolicies"), "Forbidden")
	developer.must("kubectl create --dry-run=server -f " + developer.write("policy", manifest(policyVersion, "ExpiryPolicy", "own", spec(doomedConfigMaps, atOnce))))
}

func aNamespaceTakesItsContentsAlong(r helmRelease) {
	namespace, developer := r.team("three-days")
	r.namespacePolicy("three-days", "{after: 3d}")
	developer.must("kubectl create deployment x --image none --replicas 0")
	assert.Contains(r, developer.refused("lapse ttl deploy/x 10d"), "goes in 3d with its Namespace")
	assert.Equal(r, "three-days", requireGoesIn(developer, "deploy/x", 3*day).With.Name)
	assert.Contains(r, developer.must("lapse ttl deploy/x 1d"), "goes in 1d")
	assert.Contains(r, developer.refused("lapse ttl deploy/x --extend 5d"), "with its Namespace")
	assert.Contains(r, developer.refused("lapse ttl namespace/three-days --extend 1d"), "only under a policy that sets expire.max")

	r.secret("token", in(namespace))
	along := decode[plan](developer, "lapse plan secrets,replicasets --along -o json").Items
	require.Len(r, along, 2)
	assert.Equal(r, []string{"x", "three-days"}, []string{along[0].With.Name, along[1].With.Name})
	assert.Empty(r, decode[plan](developer, "lapse plan secrets -o json").Items)
	assert.Contains(r, r.user.must("lapse plan namespaces"), "namespaces/three-days", "the context's namespace does not narrow it")
	assert.Regexp(r, "(?s)namespaces/three-days.*you may not list namespaces", developer.must("lapse plan namespaces"))
}

func theCommandInAWarningExtends(r helmRelease) {
	namespace, developer := r.team("warned")
	r.namespacePolicy("warned", "{after: 50m, max: 7d}")
	r.awaitReason(r.clusterPolicy("half-hour", "match: {resources: [configmaps], namespaces: [warned], names: [x]}", "expire: {after: 30m}"), "Active")
	run := func(o object) {
		warning := r.awaitEvent(o, "ExpiresSoon")
		assert.Equal(r, "warned", warning.Namespace)
		developer.must(strings.Split(warning.Message, `"`)[1])
	}
	run(namespace)
	assert.Contains(r, developer.must("kubectl get events"), "namespace/warned")
	assert.NotEmpty(r, requireGoesIn(developer, "namespace/warned", day+50*time.Minute).Events)
	requireGoesIn(r.user, "namespace/warned", day+50*time.Minute)
	run(r.configMap("x", in(namespace)))
	requireGoesIn(developer, "cm/x", day+30*time.Minute)
}

func anExtensionOutlastsADeploy(r helmRelease) {
	_, developer := r.team("charted")
	require.NoError(r, os.MkdirAll(filepath.Join(developer.home, "app", "templates"), 0o700))
	developer.write("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
	developer.write("app/templates/t.yaml", manifest("apps/v1", "Deployment", "t",
		"spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}", ttl("2d")))
	const deploy = "cd; helm upgrade --install app ./app"
	developer.must(deploy + "; lapse ttl deploy/t 5d;" + deploy)
	requireGoesIn(developer, "deploy/t", 5*day)
	developer.must("lapse ttl deploy/t --extend 1d;" + deploy)
	requireGoesIn(developer, "deploy/t", 6*day)
	assert.Contains(r, developer.must("lapse ttl deploy/t 1h"), "the next deploy undoes this change")
	requireGoesIn(developer, "deploy/t", time.Hour)
	developer.must(deploy)
	requireGoesIn(developer, "deploy/t", 2*day)

	developer.must(deploy + " --labels cleanup.kyverno.io/ttl=1d")
	assert.Equal(r, "app", requireGoesIn(developer, "deploy/t", day).With.Name)
	assert.Contains(r, developer.refused("lapse ttl deploy/t 3d"), "goes in 1d with its release app")
	developer.must("lapse protect release/app --for 36h;" + deploy)
	requireGoesIn(developer, "release/app", 36*time.Hour)

	// Helm writes a record back whole, with the labels that it has read.
	stale := `kubectl patch secret $(kubectl get secrets -l status=deployed -o 'jsonpath={..metadata.name}') -p '{"metadata": {"labels": {"lapse.dev/protect": null}}, "data": {"tested": ""}}'`
	assert.Contains(r, developer.refused(stale), "has been protected since Helm read it")
	developer.must("lapse unprotect release/app")
}

func nothingPassesTheCap(r helmRelease) {
	namespace, developer := r.team("capped")
	r.namespacePolicy("capped", "{after: 1d, max: 3d}")
	r.awaitReason(r.clusterPolicy("capped", "match: {resources: [configmaps], namespaces: [capped], names: [x]}", "expire: {after: 1h, max: 2h}"), "Active")
	r.configMap("x", in(namespace))
	assert.Contains(r, developer.refused("lapse ttl cm/x --extend 2h"), "(expire.max), which no renewal passes")
	requireGoesIn(developer, "cm/x", time.Hour)
	for _, renewal := range []string{"2099-01-01T00:00:00Z", "unreadable"} {
		developer.must("kubectl annotate --overwrite cm/x lapse.dev/renewed-at=" + renewal)
		requireGoesIn(developer, "cm/x", 2*time.Hour)
	}

	assert.Contains(r, developer.must("lapse ttl namespace/capped 2d"), "goes in 2d")
	assert.Contains(r, developer.refused("lapse ttl namespace/capped --extend 2d"), "(expire.max), which no renewal passes. It goes in 2d")
	requireGoesIn(developer, "namespace/capped", 2*day)
	renew := `kubectl patch namespacerenewal namespace --type merge -p '{"spec": {"renewedAt": "%s"}}'`
	developer.must(fmt.Sprintf(renew, "2099-01-01T00:00:00Z"))
	requireGoesIn(developer, "namespace/capped", 3*day)
	assert.Contains(r, developer.refused(fmt.Sprintf(renew, "2001-01-01T00:00:00Z")), "cannot go back")
	for _, command := range []string{"kubectl delete namespacerenewal namespace", "kubectl annotate namespace capped a=b", "lapse protect namespace/capped", "lapse ttl namespace/capped never"} {
		assert.Contains(r, developer.refused(command), "forbidden", command)
	}
	assert.Contains(r, r.member("view", "capped").refused("lapse ttl namespace/capped --extend 1s"), "expire.max")

	// The controller itself goes by the renewal, and by the cap.
	brief, member := r.team("brief")
	r.namespacePolicy("brief", "{after: 10s, max: 14s}")
	member.must("kubectl create -f " + member.write("renewal", manifest(policyVersion, "NamespaceRenewal", "namespace", `spec: {renewedAt: "2099-01-01T00:00:00Z"}`)))
	assert.True(r, brief.GetCreationTimestamp().Add(14*time.Second).Equal(r.awaitAudit(brief, "deleted", "Expired").Deadline))
}

func aProtectionEnds(r helmRelease) {
	namespace, developer := r.team("ending")
	o := r.configMap("x", in(namespace), protected, annotation("a", "b"))
	service := r.apply(manifest("v1", "Service", "web", "spec: {selector: {a: b}, ports: [{port: 80}]}", in(namespace), protected))
	r.awaitOutput(developer.shell, "kubectl get endpoints/web --show-labels", decide.ProtectLabel)
	developer.must("kubectl label cm/x service/web cleanup.kyverno.io/ttl=0")
	assert.Contains(r, developer.refused("lapse protect cm/x --for 60d"), "would end this one in 30d")
	assert.Contains(r, developer.must(`lapse protect cm/x --for 30d --reason "for the demo"`), "is protected until")
	held := decode[plan](developer, "lapse plan configmaps,services --held -o json").Items
	require.Len(r, held, 2)
	assert.True(r, held[0].Held.Since.Equal(o.GetCreationTimestamp().Time))
	assert.WithinDuration(r, time.Now().Add(30*day), held[0].Held.Until, time.Minute)
	assert.Zero(r, held[1].Held.Until)
	assert.Contains(r, developer.must("lapse plan --held"), `with the reason "for the demo"`)

	r.user.must("kubectl -n ending create role patcher --verb get,patch --resource configmaps,services; kubectl -n ending create rolebinding patcher --role patcher --user patcher")
	r.awaitOutput(r.user.shell, "kubectl auth can-i patch cm -n ending --as patcher", "yes")
	const end = "kubectl -n ending --as patcher --dry-run=server annotate --overwrite %s " + decide.ProtectUntilAnnotation + "%s"
	r.user.must(fmt.Sprintf(end, "cm/x", "=2099-01-01T00:00:00+01:00") + ";" + fmt.Sprintf(end, "cm/x", "-"))
	for _, sooner := range []string{fmt.Sprintf(end, "cm/x", "="+ago(-day)), fmt.Sprintf(end, "service/web", "=2099-01-01T00:00:00Z")} {
		assert.Contains(r, r.user.refused(sooner), "takes the right to delete")
	}
	r.configMap("left-over", in(namespace), annotation(decide.ProtectUntilAnnotation, ago(time.Hour)))
	assert.Contains(r, developer.refused("kubectl label cm/left-over lapse.dev/protect=true"), "would protect nothing")
	developer.must("lapse protect cm/left-over; lapse ttl cm/left-over 0")
	assert.Equal(r, "Protected", explain(developer, "cm/left-over").Reason)

	r.configMap("ended", in(namespace), protected, annotation(decide.ProtectUntilAnnotation, ago(time.Hour)))
	for _, again := range []string{"label --overwrite cm/ended lapse.dev/protect=yes", "apply --server-side -f " + developer.write("ended", manifest("v1", "ConfigMap", "ended", "", protected))} {
		assert.Contains(r, developer.refused("kubectl "+again), "would protect nothing")
	}
	assert.Contains(r, developer.must("kubectl annotate cm/ended a=b; lapse explain cm/ended"), "its protection ended at")

	// A rollback brings back the annotations of that revision.
	revise := func(image string) {
		developer.must("kubectl set image deploy/web a=" + image)
		r.awaitOutput(developer.shell, "kubectl get replicasets -o wide", image)
	}
	developer.must("kubectl create deployment web --image a --replicas 0; lapse protect deploy/web --for 1h; lapse ttl deploy/web 0")
	revise("second")
	revise("third")
	developer.must("lapse protect deploy/web --for 20d; kubectl rollout undo deploy/web")
	requireGoesIn(developer, "deploy/web", 20*day)
	developer.must("kubectl annotate deploy/web lapse.dev/protect-until-; kubectl label deploy/web lapse.dev/protect-until-")
	assert.Contains(r, developer.refused("kubectl rollout undo deploy/web"), "an earlier end of its protection")
	developer.must("lapse protect deploy/web; kubectl rollout undo deploy/web")
	assert.Equal(r, "Protected", explain(developer, "deploy/web").Reason)

	developer.must("lapse protect cm/x service/web --for 6s")
	told := explain(developer, "cm/x").Deadline
	r.until("it is warned of the end", func() bool {
		return strings.Contains(fmt.Sprint(r.events(o, "ExpiresSoon")), told.Format(time.RFC3339))
	})
	r.requireDeleteAccepted(o, service)
	gone := r.awaitAudit(o, "deleted", "Expired")
	assert.True(r, told.Equal(gone.Deadline) && !gone.Time.Before(told))
}

func nothingIsLearntOfOthers(r helmRelease) {
	mine, developer := r.team("mine", ttl("5d"))
	other := r.apply(namespaceManifest("classified"))
	r.configMap("classified-data", in(other), ttl("1d"))
	r.configMap("classified-child", in(other), protected, ownedBy(mine))
	r.apply(manifest(policyVersion, "ExpiryPolicy", "classified-policy", spec(doomedConfigMaps, atOnce), in(other)))
	r.clusterPolicy("classified-previews", "match: {resources: [configmaps], namespaces: [classified]}", "expire: {after: 9d}", "suspend: true")
	r.customKind("users.example.com", "Widget", "Namespaced")
	r.user.must("kubectl create -f " + r.user.write("user", manifest("users.example.com/v1", "Widget", "classified-user", "spec: {settings: mine/shared}", in(other))))
	r.configMap("shared", in(mine))
	r.configMap("idle", in(mine))
	r.secret("private", in(mine), ttl("1d"))
	r.awaitReason(r.clusterPolicy("unused", "match: {resources: [configmaps], namespaces: [mine, classified], names: [shared, idle]}", "expire: {after: 2d, from: Unused}"), "Active")
	r.awaitOutput(developer.shell, "lapse explain cm/shared", "InUse: lapse has found a use that you may not see")
	requireGoesIn(developer, "cm/idle", 2*day)
	assert.Equal(r, "ProtectedDependent", explain(developer, "namespace/mine").Reason)
	assert.NotContains(r, developer.must(`lapse plan --along -o json; lapse plan -A -o json; for o in namespace/mine cm/shared cm/idle; do lapse explain $o -o json; done`), "classified")

	const object = "{object: {resource: {Resource: %s}, namespace: %q, name: %s}}"
	for _, question := range []string{
		fmt.Sprintf(object, "configmaps", "classified", "classified-data"), fmt.Sprintf(object, "configmaps", "classified", "absent"),
		fmt.Sprintf(object, "namespaces", "", "classified"), fmt.Sprintf(object, "namespaces", "", "absent"),
	} {
		assert.JSONEq(r, `{"failure": "a review is answered only for the namespace that it is in"}`, ask(developer, "mine", question))
	}
	assert.Contains(r, ask(developer, "classified", "{plan: {}}"), "Forbidden")
	assert.NotContains(r, ask(developer, "mine", "{plan: {namespace: classified, along: true}}"), "classified")
	assert.Contains(r, ask(developer, "mine", fmt.Sprintf(object, "nodes", "", "a")), "you may not get nodes")
	assert.Contains(r, ask(developer, "mine", "{holds: [{resource: {Resource: namespaces}, name: classified}]}"), "you may not list")
	assert.Contains(r, ask(developer, "mine", "{object: {resource: {Resource: configmaps}, namespace: mine, name: idle, change: {labels: {a: b}}}}"), "cannot suppose")
	viewer := r.member("view", "mine")
	assert.Contains(r, ask(viewer, "mine", fmt.Sprintf(object, "secrets", "mine", "private")), "you may not get secrets")
	assert.NotContains(r, viewer.must("lapse plan --along"), "private")
	assert.Contains(r, developer.must("lapse plan"), "private")
	assert.Contains(r, viewer.refused("kubectl create -f "+viewer.write("stored", manifest(policyVersion, "ExpiryReview", "stored", "spec: {}"))), "never stored")

	const widen = `kubectl --as system:serviceaccount:lapse:lapse get mutatingwebhookconfiguration lapse -o json | sed 's/"expiryreviews"/"*"/' | kubectl --as system:serviceaccount:lapse:lapse replace -f -`
	assert.Contains(r, r.user.refused(widen), "nothing of its webhook but the certificate")
}

func reportsPickAndEscape(r helmRelease) {
	shop, other := r.apply(namespaceManifest("shop", "labels: {team: shop}")), r.apply(namespaceManifest("not-shop"))
	r.configMap("today", in(shop), ttl("20h"))
	r.configMap("later", in(shop), ttl("2d"))
	r.configMap("foreign", in(other), ttl("20h"))
	r.configMap("held", in(shop), `labels: {cleanup.kyverno.io/ttl: "0", lapse.dev/protect: "true"}`, annotation(decide.ProtectReasonAnnotation, "a|b` @all\n<img src=x>"))
	assert.Equal(r, map[string]string{"today": "goes"}, decode[plan](r.user, "lapse plan --namespace-selector team=shop --within 24h -o json").reasons())
	digest := r.user.must("lapse plan --namespace-selector team=shop --within 1d -o markdown")
	assert.Regexp(r, "(?s)^\\*\\*lapse\\*\\*.*`team=shop`: 1 to delete within 1d.\n\n\\| Goes \\|.*\\| in 20h \\| \\S+ \\| `shop` \\| `configmaps/today` \\| `ttl-label` \\|\n$", digest)
	assert.Contains(r, r.user.must("lapse plan -n shop --held -o markdown"), `"a\|b' @all\n<img src=x>"`+"` |\n")
	assert.Contains(r, r.user.refused("lapse plan --namespace-selector ''"), "not a label selector")
}

func whatOnlyTheControllerKnows(r helmRelease) {
	namespace, developer := r.team("stuck")
	const group = "conversion.example.com"
	definition := r.definition(group, "Namespaced")
	r.apply(manifest(group+"/v1", "Widget", "elsewhere", "", protected))
	const schema = `"schema": {"openAPIV3Schema": {"type": "object"}}`
	r.user.must(fmt.Sprintf(`kubectl patch crd %s --type merge -p '{"spec": {"versions": [{"name": "v1", "served": true, "storage": true, %s}, {"name": "v2", "served": true, "storage": false, %[2]s}],
		"conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": "classified", "name": "none"}}}}}}'`, definition.GetName(), schema))
	defer r.user.must("kubectl patch crd " + definition.GetName() + ` --type merge -p '{"spec": {"conversion": {"strategy": "None", "webhook": null}}}'`)
	r.awaitLog("cannot watch widgets." + group)
	r.patch(namespace, expired)
	r.requireKept(namespace, "Unknown")
	r.configMap("inside", in(namespace))
	for _, told := range []verdict{
		explain(developer, "namespace/stuck").verdict, explain(r.user, "namespace/stuck").verdict, explain(developer, "cm/inside").verdict,
		decode[plan](developer, "lapse plan -o json").Items[0], decode[plan](r.user, "lapse plan -n stuck -o json").Items[0],
	} {
		assert.Equal(r, "Unknown", told.Reason)
		assert.Contains(r, told.Detail, "widgets."+group)
	}
	assert.NotContains(r, developer.must("lapse explain namespace/stuck -o json"), "classified")
}
