package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	policies "github.com/kube-lapse/lapse/decide/policy"
)

func TestAPolicyCollectsWhatIsEligibleAndGivesEveryOtherObjectItsReason(t *testing.T) {
	s := policyScene(t, "configmaps", "secrets")
	s.start()
	owner := s.secret("customer-data")
	eligible, later := s.configMap("eligible", doomed), s.configMap("later", doomed, annotation(decide.RenewedAtAnnotation, "2100-01-01T00:00:00Z"))
	shielded := s.configMap("shielded", `labels: {class: doomed, lapse.dev/protect: "true"}`)
	foreign := s.configMap("foreign", doomed, ownedBy(owner))
	otherClass, excluded := s.configMap("other-class", "labels: {class: other}"), s.configMap("baseline-1", doomed)
	malformed := s.policy("malformed", "match: {resources: [configmaps, secrets]}", atOnce, "exclude: [{selector: {matchExpressions: [{key: a, operator: Like}]}}]")
	policy := s.policy("collect", doomedConfigMaps, `exclude: [{names: ["Baseline-*"]}]`, "expire: {after: 2s}")

	s.requireDeleted(eligible)
	line := s.auditOf(eligible)[0]
	assert.Equal(t, "ExpiryPolicy/"+s.namespace+"/collect", line.Rule)
	assert.EqualValues(t, 1, line.Generation)
	assert.True(t, eligible.GetCreationTimestamp().Add(2*time.Second).Equal(line.Deadline))
	s.requireKept(shielded, "Protected")
	s.requireKept(foreign, "ForeignOwner")
	assert.Contains(t, s.awaitReason(malformed, "InvalidPolicy"), `exclude[0].selector: "Like" is not a valid`)
	s.awaitEvent(malformed, "InvalidPolicy")

	status := s.awaitStatus(policy, "has settled", func(status v1alpha1.PolicyStatus) bool { return status.Deleted == 1 && status.Matched == 3 })
	assert.Equal(t, map[string]int64{"Protected": 1, "ForeignOwner": 1, "NotYetDue": 1}, status.Reasons)
	assert.Equal(t, []int64{3, 2, 0}, []int64{status.Eligible, status.Protected, status.Failed})
	assert.Equal(t, "2100-01-01T00:00:02Z", status.NextDeadline.UTC().Format(time.RFC3339))
	s.awaitReason(policy, "Active")
	s.requirePresent(owner, later, otherClass, excluded)
	assert.Len(t, s.complaints(), 1)

	// What does not match is not tracked at all, so its reason comes from asking the stored policy.
	compiled, err := policies.Compiler{}.Compile(policy.Object, nil)
	require.NoError(t, err)
	rule, err := compiled.Rule([]*decide.Resource{{Kind: "ConfigMap", Aliases: []string{"configmaps"}, Namespaced: true}})
	require.NoError(t, err)
	stored, err := cluster.Clientset.CoreV1().ConfigMaps(s.namespace).Get(t.Context(), otherClass.GetName(), metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, decide.NotMatched, rule.Evaluate(&decide.Object{Resource: rule.Resources[0], Meta: &stored.ObjectMeta}).Reason)

	name := `rule="` + line.Rule + `"`
	s.awaitMetric(1, "lapse_policy_ready")
	s.awaitMetric(3, "lapse_policy_objects", name, `state="matched"`)
	s.awaitMetric(3, "lapse_objects_eligible", name)
	s.awaitMetric(1, "lapse_objects_deleted_total", name)
	s.remove(policy)
	s.until("its series are gone", func() bool { _, body := s.fetch("/metrics"); return !strings.Contains(body, name) })
	s.awaitMetric(0, "lapse_heap_depth")
	s.awaitMetric(0, "lapse_objects_protected")
}

func TestAPolicyLeavesWhatADeployToolIsToldToKeep(t *testing.T) {
	s := policyScene(t, "configmaps")
	marked := []object{
		s.configMap("helm", doomed, annotation("helm.sh/resource-policy", "keep")),
		s.configMap("argo", doomed, annotation("argocd.argoproj.io/sync-options", "Validate=false,Delete=false")),
		s.configMap("flux", "labels: {class: doomed, kustomize.toolkit.fluxcd.io/prune: disabled}"),
	}
	s.policy("sweep", doomedConfigMaps, atOnce)
	s.start()
	for _, o := range marked {
		s.requireKept(o, "ForeignOwner")
	}
	s.requireDeleted(s.configMap("labelled", expired, annotation("helm.sh/resource-policy", "keep")))
	s.policy("sweep", doomedConfigMaps, atOnce, `allowedOwners: ["*"]`)
	s.requireDeleted(marked...)
}

func TestTheSchemaRefusesWhatItCanTell(t *testing.T) {
	s := policyScene(t)
	for want, fields := range map[string][]string{
		"set expire, schedule or both":   {doomedConfigMaps},
		"set either after or at":         {doomedConfigMaps, "expire: {after: 1h, at: x}"},
		"from needs after":               {doomedConfigMaps, "expire: {at: x, from: Finished}"},
		"timeZone needs a schedule":      {doomedConfigMaps, atOnce, "timeZone: UTC"},
		"per needs maxDeletes":           {doomedConfigMaps, atOnce, "limits: {per: 1h}"},
		"there is no wildcard":           {`match: {resources: ["*"]}`, atOnce},
		"at least 1 items":               {"match: {resources: [cm], names: []}", atOnce},
		"at least 1 properties":          {doomedConfigMaps, atOnce, "exclude: [{}]"},
		"reaches only its own namespace": {"match: {resources: [cm], namespaces: [other]}", atOnce},
	} {
		_, err := cluster.Apply(t.Context(), s.namespace, []byte(manifest(policyVersion, "ExpiryPolicy", "refused", spec(fields...))))
		assert.ErrorContains(t, err, want)
	}
}

func TestWithoutTheWebhookStatusNamesTheMistakeOrTheMissingRight(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.grant("list,watch", "secrets")
	s.start("--discovery-interval=1s")
	o, secret := s.configMap("bystander", doomed), s.secret("due")
	for want, policy := range map[string]object{
		"no such date exists":                  s.policy("february", doomedConfigMaps, `schedule: "0 0 30 2 *"`),
		"line 1, column 1: undeclared":         s.policy("typo", doomedConfigMaps, atOnce, condition("objekt.kind == 'x'")),
		"reads now, which needs a schedule":    s.policy("clock", doomedConfigMaps, atOnce, condition("now > timestamp(0)")),
		`exclude[0].resources: the cluster`:    s.policy("exclusion", doomedConfigMaps, atOnce, "exclude: [{resources: [confgmaps]}]"),
		`expire.after: "1M" is ambiguous`:      s.policy("duration", doomedConfigMaps, "expire: {after: 1M}"),
		"from: Finished is for Jobs and Pods,": s.policy("finished", doomedConfigMaps, "expire: {after: 0s, from: Finished}"),
	} {
		assert.Contains(t, s.awaitReason(policy, "InvalidPolicy"), want)
	}
	unentitled := s.policy("secrets", "match: {resources: [Secret]}", atOnce)
	assert.Contains(t, s.awaitReason(unentitled, "Forbidden"), `lapse cannot get or delete secrets in "`+s.namespace+`"`)
	s.passTime(2)
	s.requirePresent(o, secret)
	assert.Len(t, s.complaints(), 7, "one for each, however many rounds pass")

	s.grant("get,delete", "secrets")
	s.requireDeleted(secret)
	s.awaitReason(unentitled, "Active")
}

func TestANamespacedPolicyReachesNothingOutsideItsNamespace(t *testing.T) {
	s := policyScene(t, "configmaps", "namespaces")
	proxy, other := s.throughProxy(), s.otherNamespace(doomed)
	outside, inside := s.configMap("outside", in(other), doomed), s.configMap("inside", doomed)
	s.start()
	clusterScoped := s.policy("namespaces", "match: {resources: [namespaces]}", atOnce)
	s.policy("configmaps", doomedConfigMaps, atOnce, condition("!has(object.data)"))
	assert.Contains(t, s.awaitReason(clusterScoped, "InvalidPolicy"), "namespaces is cluster-scoped")
	s.requireDeleted(inside)
	s.passTime(2)
	s.requirePresent(outside, other)
	for _, read := range proxy.seen(readsOf("configmaps")) {
		if read.query.Get("fieldSelector") == "metadata.name=lapse" { // the search for an install
			continue
		}
		assert.True(t, strings.Contains(read.accept, "PartialObjectMetadata") || strings.Contains(read.path, s.namespace), "bodies were read from %s", read.path)
	}
}

func TestAJobExpiresFromItsFinalConditionAndNotWhileItRetries(t *testing.T) {
	s := policyScene(t, "jobs.batch")
	s.start()
	policy := s.policy("finished", "match: {resources: [Job]}", "expire: {after: 2s, from: Finished}", "propagationPolicy: Foreground")
	retrying := s.setStatus(s.job("retrying"), fmt.Sprintf("startTime: %q, failed: 1, active: 1", ago(time.Hour)))
	failedAt := ago(0)
	failed := s.fail(s.job("failed"), failedAt)
	s.requireDeleted(failed)
	assert.Equal(t, failedAt, s.auditOf(failed)[0].Deadline.Add(-2*time.Second).Format(time.RFC3339))
	s.awaitCount(policy, "NotFinished", 1)
	s.requirePresent(retrying)
}

func TestAPolicySendsItsOptionsUnlessTheObjectHasItsOwn(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.throughProxy()
	s.start()
	s.policy("options", doomedConfigMaps, atOnce, "propagationPolicy: Foreground", "gracePeriodSeconds: 7", "allowedOwners: [Secret]")
	plain := s.configMap("plain", doomed, ownedBy(s.secret("allowed")))
	own := s.configMap("own", doomed, annotation(decide.PropagationAnnotation, "Orphan"))
	for o, want := range map[object]metav1.DeletionPropagation{plain: metav1.DeletePropagationForeground, own: metav1.DeletePropagationOrphan} {
		options := s.deleteOptions(s.awaitRequests(1, deleteOf(o))[0])
		assert.Equal(t, want, *options.PropagationPolicy)
		assert.EqualValues(t, 7, *options.GracePeriodSeconds)
		assert.Equal(t, o.GetResourceVersion(), *options.Preconditions.ResourceVersion)
	}
}

func TestAPolicyThatMatchesEverythingSparesProtectedNamespacesAndLapseItself(t *testing.T) {
	resources := []string{
		"configmaps", "namespaces", "serviceaccounts", "deployments.apps", "leases.coordination.k8s.io", "customresourcedefinitions.apiextensions.k8s.io",
		"clusterroles.rbac.authorization.k8s.io", "clusterrolebindings.rbac.authorization.k8s.io",
	}
	s := clusterPolicyScene(t, resources...)
	s.scope, s.environment = nil, []string{"POD_NAMESPACE=lapse"}
	own := append(s.installManifest(), s.applyFiles("../deploy/crds/*.yaml")...)
	s.remove(own[slices.IndexFunc(own, func(o object) bool { return o.GetKind() == "ValidatingWebhookConfiguration" })])
	own = slices.DeleteFunc(own, func(o object) bool {
		return strings.HasPrefix(o.GetKind(), "Validating") || slices.Contains([]string{"MutatingWebhookConfiguration", "Service", "PodDisruptionBudget", "Role", "RoleBinding"}, o.GetKind())
	})
	lease := s.apply(manifest("coordination.k8s.io/v1", "Lease", "unlabelled", "", "namespace: lapse"))
	system := s.configMap("everything", "namespace: kube-system")
	victim := s.configMap("everything")
	// The control plane is shared, so the DELETEs that lapse may send for other tests' objects stop here.
	proxy := s.throughProxy()
	proxy.inject(func(r request) bool {
		return r.verb == http.MethodDelete && !strings.Contains(r.path, "lapse") && !strings.HasSuffix(r.path, "/everything")
	}, answer(http.StatusOK, ""))
	s.start("--protect-resources=nodes", "--standalone")
	s.clusterPolicy("everything", "match: {all: true, resources: ["+strings.Join(resources, ",")+"]}", atOnce, `allowedOwners: ["*"]`)

	s.requireDeleted(victim)
	for _, o := range append(own, lease) {
		s.requireKept(o, map[bool]string{true: "ProtectedNamespace", false: "Protected"}[o == lease])
	}
	s.requireKept(system, "ProtectedNamespace")
	s.requireKept(s.apply(namespaceManifest("kube-system")), "ProtectedNamespace")
}

func TestADryRunPolicyDoesNotMoveTheLabelsDeadline(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.start()
	s.awaitReason(s.policy("trial", doomedConfigMaps, atOnce, "dryRun: true"), "DryRun")
	both, unlabelled := s.configMap("both", "labels: {class: doomed, cleanup.kyverno.io/ttl: 3s}"), s.configMap("unlabelled", doomed)
	s.requireDeleted(both)
	lines := s.auditOf(both)
	require.Len(t, lines, 2)
	assert.Equal(t, []string{"dry-run", "deleted", "ttl-label"}, []string{lines[0].Outcome, lines[1].Outcome, lines[1].Rule})
	assert.True(t, both.GetCreationTimestamp().Add(3*time.Second).Equal(lines[1].Deadline))
	s.awaitAudit(unlabelled, "dry-run", "DryRun")
	s.requirePresent(unlabelled)
}

func TestTheEarliestOfLabelAndPolicyWinsWithOneDelete(t *testing.T) {
	s := policyScene(t, "configmaps")
	proxy := s.throughProxy()
	s.start()
	s.awaitReason(s.policy("soon", doomedConfigMaps, "expire: {after: 2s}"), "Active")
	labelled := func(value string) object {
		return s.configMap("ttl-"+value, fmt.Sprintf("labels: {class: doomed, cleanup.kyverno.io/ttl: %q}", value))
	}
	sooner, same, later, invalid, never := labelled("1s"), labelled("2s"), labelled("1h"), labelled("30"), labelled("never")
	s.requireDeleted(sooner, same, later, invalid)
	s.requireKept(never, "Protected")
	assert.Equal(t, "ttl-label", s.auditOf(sooner)[0].Rule)
	assert.Contains(t, s.auditOf(later)[0].Rule, "ExpiryPolicy/")
	s.awaitMetric(0, "lapse_heap_depth")
	assert.Len(t, proxy.seen(sent(http.MethodDelete, "")), 4)
}

func TestObjectsThatDoNotMatchAreNeitherKeptInMemoryNorLogged(t *testing.T) {
	s := clusterPolicyScene(t, "configmaps")
	s.configMaps(5000, func(*corev1.ConfigMap) {})
	policy := s.policy("few", `match: {resources: [configmaps], names: ["only-*"]}`, atOnce, condition("object.data.done == 'yes'"))
	o := s.withData("only-this", `done: "yes"`)
	s.start()
	s.requireDeleted(o)
	s.awaitStatus(policy, "has settled", func(status v1alpha1.PolicyStatus) bool { return status.Deleted == 1 && status.Matched == 0 })
	assert.Empty(t, s.complaints())
	assert.Len(t, s.lapse.Audit(), 1)
}

func TestAnEvaluationErrorKeepsTheObjectAndQuotesNothingFromIt(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.start()
	policy := s.policy("by-field", doomedConfigMaps, `expire: {at: "timestamp(object.data.until)"}`)
	o := s.withData("garbled", "until: hunter2", doomed)
	status := s.awaitCount(policy, "EvaluationError", 1)
	assert.Equal(t, "configmaps "+s.namespace+"/garbled: expire.at fails: a value cannot be converted, or is out of range", status.EvaluationError)
	s.awaitMetric(1, "lapse_policy_objects", `state="error"`)
	assert.NotContains(t, fmt.Sprint(s.lapse.Log(), s.lapse.Audit(), status), "hunter2")
	s.withData("garbled", fmt.Sprintf("until: %q", ago(0)), doomed)
	s.requireDeleted(o)
}

func TestAfterAConflictThePolicyReadsTheBodyAgain(t *testing.T) {
	s := policyScene(t, "configmaps")
	proxy := s.throughProxy()
	s.policy("done", doomedConfigMaps, atOnce, condition("object.data.state == 'done'"))
	touched, revived := s.withData("touched", "state: done", doomed), s.withData("revived", "state: done", doomed)
	release := proxy.holdUp(sent(http.MethodDelete, ""))
	s.start()
	s.awaitRequests(2, sent(http.MethodDelete, ""))
	policysWatch := func(r request) bool {
		return readsOf("configmaps")(r) && r.query.Get("labelSelector") == "class=doomed"
	}
	proxy.inject(policysWatch, hang)
	proxy.cut(policysWatch)
	s.withData("touched", "state: done, more: data", doomed)
	s.withData("revived", "state: running", doomed)
	release()
	s.requireDeleted(touched)
	s.awaitRequests(2, sent(http.MethodGet, "/revived"))
	s.requirePresent(revived)
}

func TestADryRunOfTheControllerWritesNoStatus(t *testing.T) {
	s := policyScene(t, "configmaps")
	proxy := s.throughProxy()
	s.policy("limited", doomedConfigMaps, `schedule: "@every 1s"`, "limits: {maxDeletes: 5}")
	s.start("--dry-run")
	s.awaitAudit(s.configMap("due", doomed), "dry-run", "DryRun")
	s.awaitMetric(1, "lapse_policy_objects", `state="matched"`)
	require.NoError(t, s.lapse.Stop())
	assert.Empty(t, proxy.seen(func(r request) bool { return r.verb == http.MethodPatch || r.verb == http.MethodDelete }))
}
