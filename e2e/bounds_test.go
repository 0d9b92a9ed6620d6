package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

// asShipped has lapse run without the race detector. It comes before start.
func (s *scene) asShipped() *scene {
	s.binary = filepath.Join(plainBinaries, "lapse")
	return s
}

// capped is asShipped with the limit that lapse gives itself in a container of 256 MiB.
func (s *scene) capped() *scene {
	s.environment = append(s.environment, "GOMEMLIMIT=217MiB")
	return s.asShipped()
}

func (s *scene) usage() (peak uint64, cpu time.Duration) { return usageOf(s, s.lapse.PID()) }

// usageOf returns the most bytes that a process has had resident, and its CPU time so far.
func usageOf(tb testing.TB, pid int) (peak uint64, cpu time.Duration) {
	tb.Helper()
	process, err := procfs.NewProc(pid)
	if err != nil {
		tb.Skip("needs /proc")
	}
	status, err := process.NewStatus()
	require.NoError(tb, err)
	stat, err := process.Stat()
	require.NoError(tb, err)
	return status.VmHWM, time.Duration(stat.CPUTime() * float64(time.Second))
}

// awaitMessage waits until the policy's status says the text, in whichever place its format has for that.
func (s *scene) awaitMessage(policy object, text string) {
	s.Helper()
	s.until(policy.GetName()+" says "+text, func() bool { return strings.Contains(fmt.Sprint(s.current(policy).Object["status"]), text) })
}

func TestHostilePoliciesAndObjectsFailByThemselvesWithinTheCap(t *testing.T) {
	letters := "'" + strings.Repeat("a", 1200) + "'"
	aliases := fmt.Sprintf("text: %q", "a: &a "+strings.Repeat("a", 100_000)+"\nb: ["+strings.Repeat("*a,", 20_000)+"]")
	t.Parallel()
	for name, create := range map[string]func(s *scene) (policy object, says string){
		"a zone for a schedule": func(s *scene) (object, string) {
			return s.cleanupPolicy("zone", `schedule: "TZ=UTC"`, cleanupDoomed), "InvalidPolicy"
		},
		"replace": func(s *scene) (object, string) {
			return s.policy("replace", doomedConfigMaps, atOnce, condition(fmt.Sprintf("%s.replace('a', %[1]s).replace('a', %[1]s).size() == 0", letters))), "cost limit"
		},
		"aliases": func(s *scene) (object, string) {
			return s.cleanupPolicy("aliases", everySecond, cleanupDoomed, all(`{key: "{{ length(parse_yaml(target.data.text)) }}", operator: Equals, value: 2}`)), "cost limit"
		},
		"a quantity": func(s *scene) (object, string) {
			return s.policy("quantity", doomedConfigMaps, atOnce, condition("quantity(object.metadata.annotations.size).isGreaterThan(quantity('1Gi'))")), "a quantity has more than"
		},
		"many that each build all they may": func(s *scene) (policy object, _ string) {
			for i := range 6 {
				policy = s.deletingPolicy(numbered(i), everyMinute, deleteDoomed, condition("lists.range(2000).map(i, object.data.text + 'a').size() > 0"))
			}
			return policy, "cost limit"
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := policyScene(t, "configmaps").withKyverno().capped()
			labelled := s.configMap("labelled", expired, in(s.otherNamespace()))
			target := s.withData("target", aliases, doomed, annotation("size", "1e999999999"))
			policy, says := create(s)
			s.start()
			s.requireDeleted(labelled)
			s.awaitMessage(policy, says)
			s.requirePresent(target)
			peak, cpu := s.usage()
			assert.Less(t, peak, uint64(256<<20))
			assert.Less(t, cpu, 10*time.Second)
			assert.Zero(t, s.metric("lapse_policy_panics_total"))
		})
	}
}

func TestOneObjectsQuantityStopsAClusterPolicyNowhereElse(t *testing.T) {
	s := clusterPolicyScene(t, "configmaps")
	vast := s.configMap("a-vast", doomed, annotation("size", "1e999999999"))
	large := s.configMap("large", doomed, annotation("size", "2Gi"), in(s.otherNamespace()))
	policy := s.clusterPolicy("large", doomedConfigMaps, atOnce, condition("quantity(object.metadata.annotations.size).isGreaterThan(quantity('1Gi'))"))
	s.start()
	s.requireDeleted(large)
	assert.Contains(t, s.awaitCount(policy, "EvaluationError", 1).EvaluationError, vast.GetName())
	s.requirePresent(vast)
}

// costlyPolicies gives the scene's namespace forty that loop over an object at each second, and returns one.
func (s *scene) costlyPolicies() (policy object) {
	s.Helper()
	s.configMap("target", doomed)
	for i := range 40 {
		policy = s.policy(numbered(i), doomedConfigMaps, `schedule: "@every 1s"`,
			condition("lists.range(300).all(a, lists.range(300).all(b, a + b >= 0)) && now < timestamp(0)"))
	}
	return policy
}

func TestATenantWithCostlyPoliciesIsHeldBackAloneAndToldSo(t *testing.T) {
	s := policyScene(t, "configmaps")
	other := s.otherNamespace()
	costly := s.costlyPolicies()
	modest := s.apply(manifest(policyVersion, "ExpiryPolicy", "modest", spec(doomedConfigMaps, atOnce, condition("!has(object.data)")), in(other)))
	s.start()
	status := s.awaitStatus(costly, "is throttled", func(status v1alpha1.PolicyStatus) bool { return readiness(status).Reason == "Throttled" })
	assert.True(t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady))
	s.requireDeleted(s.configMap("by-policy", doomed, in(other)), s.configMap("by-label", expired, in(other)), s.configMap("its-own-label", expired))
	s.awaitReason(modest, "Active")
}

func TestADeletionThatMustEvaluateAgainHoldsNoWorker(t *testing.T) {
	s := kyvernoScene(t, "configmaps", "secrets")
	proxy := s.throughProxy()
	var held []object
	for i := range 3 {
		held = append(held, s.configMap(numbered(i), doomed))
	}
	s.missedItsTick(s.cleanupPolicy("nightly", `schedule: "0 0 * * *"`, cleanupDoomed))
	isHeld := func(r request) bool { return strings.Contains(r.path, "/configmaps/build-") }
	heal := proxy.inject(func(r request) bool { return isDelete(r) && isHeld(r) }, answer(409, ""))
	release := proxy.holdUp(func(r request) bool { return !isDelete(r) && isHeld(r) })
	s.start("--workers=1")
	s.awaitRequests(1, func(r request) bool { return !isDelete(r) && isHeld(r) })
	s.requireDeleted(s.secret("labelled", expired))
	require.NoError(t, proxy.seen(func(r request) bool { return !isDelete(r) && isHeld(r) })[0].ctx.Err(), "that read is still under way")
	heal()
	release()
	s.requireDeleted(held...)
}

func TestALargeEvaluationThatWaitedForItsPlaceStillDeletes(t *testing.T) {
	s := kyvernoScene(t, "configmaps").capped()
	s.grant("get", "pods")
	const large = "lists.range(70000).size() > 0"
	hog := s.otherNamespace()
	s.configMap("target", doomed, in(hog))
	s.apply(manifest(deletingVersion, "NamespacedDeletingPolicy", "hog", spec(everySecond, deleteDoomed,
		condition(large+" && lists.range(3000).exists(i, resource.Get('v1', 'pods', 'slow-' + string(i)) != null)")), in(hog)))
	s.throughProxy().inject(func(r request) bool { return strings.Contains(r.path, "/pods/slow-") }, func(_ http.ResponseWriter, _ *http.Request, pass func()) {
		time.Sleep(time.Second)
		pass()
	})
	s.start()
	s.awaitRequests(1, sent(http.MethodGet, "/slow-0"))
	due := s.configMap("due", doomed)
	s.deletingPolicy("modest", everySecond, deleteDoomed, condition("resource.Get('v1', 'pods', 'none') == null && "+large))
	s.requireDeleted(due)
}

func TestLargeLookupsAreReadOneAtATime(t *testing.T) {
	s := newScene(t, "configmaps").withClusterKyverno().capped()
	s.largeConfigMaps(15)
	s.configMap("target", "labels: {pick: me}")
	var policies []object
	for i := range 12 {
		policies = append(policies, s.missedItsTick(s.removeAtEnd(s.apply(manifest(cleanupVersion, "ClusterCleanupPolicy", unique("look"), spec(`schedule: "0 0 * * *"`,
			"match: {any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {pick: me}}}}]}",
			`context: [{name: count, apiCall: {urlPath: "/api/v1/namespaces/`+s.namespace+`/configmaps?labelSelector=app!%3D`+numbered(i)+`", jmesPath: "length(items)"}}]`,
			all(`{key: "{{ count }}", operator: Equals, value: 0}`)))))))
	}
	s.start()
	for _, policy := range policies {
		s.awaitCatchUp(policy)
	}
	peak, _ := s.usage()
	assert.Less(t, peak, uint64(256<<20))
	assert.Zero(t, s.metric("lapse_policy_objects", `state="error"`))
	require.NoError(t, cluster.Clientset.CoreV1().ConfigMaps(s.namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

// largeConfigMaps makes that many of 900 kB.
func (s *scene) largeConfigMaps(count int) {
	s.Helper()
	text := strings.Repeat("a", 900_000)
	s.configMaps(count, func(configMap *corev1.ConfigMap) {
		asDoomed(configMap)
		configMap.Data = map[string]string{"text": text}
	})
}

// scanAndArchive has a policy scan the bodies of the scene's large ConfigMaps, and then has its Namespace archived.
func (s *scene) scanAndArchive(count int64) (entry os.FileInfo) {
	s.Helper()
	s.grant(deleting, "namespaces")
	policy, folder := s.policy("scan", doomedConfigMaps, `schedule: "@every 1s"`, condition("size(object.data.text) > 0 && now < timestamp(0)")), s.folderStore().location
	s.asShipped().start("--archive=" + folder)
	patiently := func(done func() bool) {
		for deadline := time.Now().Add(15 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
			require.True(s, time.Now().Before(deadline))
		}
	}
	patiently(func() bool { return s.statusOf(policy).Reasons["ConditionFalse"] == count })
	began := time.Now()
	patiently(func() bool { last := s.statusOf(policy).LastRun; return last != nil && last.After(began) })
	s.patch(s.apply(namespaceManifest(s.namespace)), expired)
	patiently(func() bool { return s.metric("lapse_objects_deleted_total", `resource="namespaces"`) == 1 })
	entries, err := filepath.Glob(filepath.Join(folder, "deleted/*/_cluster/namespaces/*"))
	require.NoError(s, err)
	require.Len(s, entries, 1)
	entry, err = os.Stat(entries[0])
	require.NoError(s, err)
	require.Greater(s, entry.Size(), count*900_000)
	return entry
}

func TestLargeObjectsAreScannedAndArchivedInSmallPages(t *testing.T) {
	s := policyScene(t, "configmaps")
	proxy := s.throughProxy()
	s.largeConfigMaps(12)
	s.scanAndArchive(12)
	// Only two of them fit in a page.
	assert.True(t, slices.ContainsFunc(proxy.seen(sent("GET", s.namespace+"/configmaps")), func(r request) bool { return r.query.Get("limit") == "2" }))
}

func TestControlCharactersInAPolicyReachNoEvent(t *testing.T) {
	s := policyScene(t, "configmaps").withKyverno()
	policies := []object{
		s.cleanupPolicy("cleanup", `schedule: "\ec\a * * * *"`, cleanupDoomed), s.policy("schedule", doomedConfigMaps, `schedule: "\ec\a * * * *"`),
		s.policy("expression", doomedConfigMaps, atOnce, `conditions: [{name: test, expression: "\ec\a"}]`),
	}
	s.start()
	for _, policy := range policies {
		said := s.awaitEvent(policy, "InvalidPolicy").Message + s.awaitReason(policy, "InvalidPolicy")
		assert.Contains(t, said, `\x1b`)
		assert.False(t, strings.ContainsAny(said, "\x1b\a"), "%q", said)
	}
}

func TestANamespacesPoliciesTogetherHaveABoundAndTheOldestRun(t *testing.T) {
	s := kyvernoScene(t, "configmaps").capped()
	heavy := all(fmt.Sprintf("{key: %q, operator: Equals, value: a}", "{{ "+strings.Repeat("a.", 13_000)+"a }}"))
	var policies []object
	for i := range 3 {
		policies = append(policies, s.cleanupPolicy(numbered(i), everyMinute, cleanupDoomed, heavy))
	}
	s.start()
	assert.Contains(t, s.awaitReason(policies[2], "InvalidPolicy"), "the policies of its namespace would take more than")
	s.awaitReason(policies[1], "Active")
	s.remove(policies[0])
	s.awaitReason(policies[2], "Active")
}

func TestFilesThatWouldExpandTooFarAreRefusedWithinTheirMemory(t *testing.T) {
	t.Parallel()
	const size = 16_000_000
	for name, text := range map[string]string{
		"aliases.yaml":   "a: &a " + strings.Repeat("a", 100_000) + "\nb: [" + strings.Repeat("*a,", 20_000) + "]",
		"list.json":      "[" + strings.Repeat("1,", size/2) + "1]",
		"list.yaml":      "a: [" + strings.Repeat("1,", size/2) + "1]",
		"keys.yaml":      "{" + strings.Repeat("a,", size/2) + "}",
		"lines.yaml":     strings.Repeat("-\n", size/2),
		"documents.yaml": strings.Repeat("{}\n---\n", size/7),
		"values.json":    strings.Repeat("{}", size/2),
	} {
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		// lapse goes on to standard input, and once that has taken more than a pipe holds, its peak can be read.
		var output strings.Builder
		command := exec.CommandContext(t.Context(), filepath.Join(plainBinaries, "lapse"), "validate", "-f", path, "-f", "-")
		command.Stdout, command.Stderr = &output, &output
		input, err := command.StdinPipe()
		require.NoError(t, errors.Join(err, command.Start()))
		_, err = io.WriteString(input, strings.Repeat(" ", 2<<20))
		require.NoError(t, err)
		peak, _ := usageOf(t, command.Process.Pid)
		assert.Less(t, peak, uint64(400e6), name)
		require.NoError(t, input.Close())
		require.EqualError(t, command.Wait(), "exit status 1", name)
		assert.Contains(t, output.String(), "with its aliases written out", name)
	}
}
