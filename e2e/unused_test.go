package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

func unusedFor(after string) string { return "expire: {from: Unused, after: " + after + "}" }

func (s *scene) podUsing(name, configMap string, metadata ...string) object {
	s.Helper()
	return s.apply(manifest("v1", "Pod", name, fmt.Sprintf("spec: {%s, volumes: [{name: a, configMap: {name: %s}}]}", containers, configMap), metadata...))
}

// developer returns the credentials of a user with the stock edit role in the scene's namespace.
func (s *scene) developer() *rest.Config {
	s.Helper()
	s.apply(manifest("v1", "ServiceAccount", "developer", ""))
	s.apply(manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "developer", `roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}, subjects: [{kind: ServiceAccount, name: developer}]`))
	require.NoError(s, cluster.AwaitRight(s.Context(), s.namespace, "developer", authorizationv1.ResourceAttributes{Namespace: s.namespace, Verb: "list", Group: "lapse.dev", Resource: "expirypolicies"}))
	config, err := cluster.Credentials(s.Context(), s.namespace, "developer")
	require.NoError(s, err)
	return config
}

func TestUnusedObjectsOnTheManifestsInstall(t *testing.T) {
	ownCluster(t)
	s := newBareScene(t)
	other, gadgets := s.otherNamespace(), s.ownGadgets("Namespaced")
	s.applyFiles("../deploy/chart/presets/configmaps.yaml")
	s.startInstalled("--warn-before=2h")
	s.awaitInstalledRight("delete", "configmaps")
	admin, address := s.terminal(), s.awaitLog("starting").Webhook
	file := admin.write("policy.yaml", manifest(policyVersion, "ExpiryPolicy", "unused", spec(doomedConfigMaps, unusedFor("1h"))))
	idle, local, shared := s.configMap("idle", doomed), s.configMap("local", doomed), s.configMap("shared", doomed)
	user := s.podUsing("web", "local")
	s.apply(manifest(gadgets.group+"/v1", "Gadget", "confidential", "spec: {from: "+s.namespace+"/shared}", in(other)))
	assert.Equal(t, map[string]string{"idle": "goes", "local": "InUse", "shared": "InUse"}, decode[plan](admin, "lapse plan -o json -f "+file).reasons())

	// The policy waits, and names the right. The printed role is all that it needs.
	writer, heard := s.listeningClient(cluster.Admin())
	require.NoError(t, s.tryPolicy(writer, "ExpiryPolicy", doomedConfigMaps, unusedFor("1h")))
	assert.Contains(t, heard.take(), "so a use could go unseen and the policy waits")
	policy := s.policy("unused", doomedConfigMaps, unusedFor("1h"))
	assert.Contains(t, s.awaitReason(policy, "Forbidden"), "list or watch controllerrevisions.apps")
	role := admin.must("lapse rbac -f " + file + " 2>/dev/null")
	s.apply(role)
	s.awaitCount(policy, "InUse", 2)
	deadline := s.awaitAudit(idle, "warned", "NotYetDue").Deadline

	explain := func(user terminal, name string) (e explanation) {
		s.until("the clocks are stored", func() bool {
			e = decode[explanation](user, "lapse explain -o json cm/"+name)
			return e.Reason != "Unknown" && !strings.Contains(fmt.Sprint(e.Notes), "lapse-clocks")
		})
		return e
	}
	developer := s.terminalAs(s.developer())
	assert.Equal(t, "it is used by "+gadgets.resource+" "+other.GetName()+"/confidential", explain(admin, "shared").Detail)
	s.passTime(2)
	for _, asker := range []terminal{admin, developer} {
		assert.Equal(t, "it is used by pods "+s.namespace+"/web", explain(asker, "local").Detail)
		assert.Contains(t, asker.must("lapse explain cm/idle"), "it has been unused since "+deadline.Add(-time.Hour).UTC().Format(time.RFC3339))
	}
	s.configMap("later", doomed) // so that the clocks are written again
	assert.Equal(t, "InUse", explain(developer, "shared").Reason)
	for _, output := range []string{developer.must("lapse explain cm/shared"), developer.must("lapse plan -o json"), fmt.Sprint(s.statusOf(policy), s.lapse.Audit())} {
		assert.NotContains(t, output, "confidential")
	}

	// The clocks outlast a crash, with no write to the objects.
	s.lapse.Kill()
	s.start("--warn-before=2h", "--webhook-bind-address="+address)
	assert.Equal(t, deadline, s.awaitAudit(idle, "warned", "NotYetDue").Deadline)
	assert.Equal(t, idle.GetResourceVersion(), s.current(idle).GetResourceVersion())
	s.awaitWebhook()
	policy = s.policy("unused", doomedConfigMaps, unusedFor("2s"))
	s.requireDeleted(idle)
	s.requirePresent(local, shared)
	ended := time.Now()
	s.remove(user)
	assert.False(t, s.awaitAudit(local, "deleted", "Expired").Deadline.Before(ended.Add(2*time.Second)))
	s.awaitCount(policy, "InUse", 1)
}

func TestNothingGoesOnTheWordOfAWatchThatIsBehind(t *testing.T) {
	s := usesScene(t)
	s.grant(deleting, "jobs.batch")
	s.throughProxy()
	s.start()
	// A few objects are checked by a list of them all, and many by a second watch.
	for _, others := range []int{0, 120} {
		for i := range others {
			s.pod(numbered(i))
			s.job(numbered(i), class("run"))
		}
		settings, idle := s.configMap(unique("settings"), doomed), s.configMap(unique("idle"), doomed)
		old, survivor := s.succeed(s.job(unique("run"), class("run")), ago(0)), s.succeed(s.job(unique("run-later"), class("run")), ago(0))
		unused := s.policy("unused", doomedConfigMaps, unusedFor("1h"))
		newest := s.policy("newest", "match: {resources: [jobs], selector: {matchLabels: {class: run}}}", "keep: {newest: 1}", "expire: {after: 1h}")
		s.awaitCount(unused, "NotYetDue", 2)
		s.awaitCount(newest, "NotYetDue", 1)

		heal := s.proxy.mute(func(r request) bool {
			return r.verb == "WATCH" && (strings.HasSuffix(r.path, "/pods") || strings.HasSuffix(r.path, "/jobs"))
		})
		user := s.podUsing(unique("user"), settings.GetName())
		s.remove(survivor)
		s.policy("unused", doomedConfigMaps, unusedFor("1s"))
		s.policy("newest", "match: {resources: [jobs], selector: {matchLabels: {class: run}}}", "keep: {newest: 1}", "expire: {after: 1s}")
		assert.Contains(t, s.requireKept(settings, "Unknown").Detail, "may be out of date")
		assert.Contains(t, s.requireKept(old, "Unknown").Detail, "may be out of date")
		heal()
		s.requireDeleted(idle)
		s.passTime(1)
		s.requirePresent(settings, old)
		s.remove(user)
		last := s.succeed(s.job(unique("run-latest"), class("run")), ago(0))
		s.requireDeleted(settings, old)
		s.remove(last)
	}
}

// listsServed is the API server's own count of the lists, and of the watches that begin with one, of those resources.
func (s *scene) listsServed(resources ...string) (sum float64) {
	s.Helper()
	body, err := cluster.Clientset.RESTClient().Get().AbsPath("/metrics").DoRaw(s.Context())
	require.NoError(s, err)
	for _, resource := range resources {
		sum += sumSeries(s, string(body), "apiserver_request_total", `verb="LIST"`, `resource="`+resource+`"`) +
			sumSeries(s, string(body), "apiserver_watch_list_duration_seconds_count", `resource="`+resource+`"`)
	}
	return sum
}

func TestPoliciesThatRelateListNothingWhileNothingIsDue(t *testing.T) {
	s := usesScene(t)
	s.grant(deleting, "jobs.batch", "namespaces")
	s.ownGadgets("Namespaced")
	home := s.withHome()
	s.throughProxy()
	s.configMap("settings", doomed)
	s.succeed(s.job("first"), ago(0))
	policies := []object{
		s.policy("unused", doomedConfigMaps, unusedFor("1h")), s.policy("newest", "match: {resources: [jobs]}", "keep: {newest: 1}", "expire: {after: 1h}"),
		s.clusterPolicy("idle", "match: {resources: [namespaces], names: ["+s.namespace+"]}", "expire: {from: LastDeployed, after: 1h}"),
	}
	s.start("--discovery-interval=2s")
	for _, policy := range policies {
		s.awaitReason(policy, "Active")
	}
	s.until("the clocks are stored", func() bool {
		_, err := cluster.Clientset.CoreV1().ConfigMaps(home).Get(t.Context(), "lapse-clocks", metav1.GetOptions{})
		return err == nil
	})
	resources := []string{"configmaps", "secrets", "pods", "jobs", "namespaces", "deployments", "replicasets", "controllerrevisions", "persistentvolumes", "gadgets"}
	before, began := s.listsServed(resources...), time.Now()
	require.Positive(t, before)

	s.podUsing("user", "settings")
	s.succeed(s.job("second"), ago(0))
	s.awaitCount(policies[0], "InUse", 1)
	s.awaitCount(policies[1], "NotYetDue", 1)
	s.awaitRequests(1, func(r request) bool {
		return renewsAWatch(r) && strings.HasSuffix(r.path, "/podtemplates") && r.query.Get("labelSelector") == "" && r.at.After(began)
	})
	assert.InDelta(t, before, s.listsServed(resources...), 0)
	assert.Empty(t, s.proxy.seen(func(r request) bool {
		return r.at.After(began) && (r.query.Has("sendInitialEvents") || r.verb == http.MethodGet && r.query.Has("limit"))
	}))
}
