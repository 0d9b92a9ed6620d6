package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide"
)

const (
	cannotSee = "so it would not see this protection, and could delete the object along with "
	// staticClaim stays unbound, as no volume has its class.
	staticClaim = "spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
)

// helmRelease is the chart, installed in the namespace lapse of a control plane of its own.
type helmRelease struct {
	*scene
	user terminal
}

func newHelmRelease(t *testing.T) helmRelease {
	t.Helper()
	s, _ := chartScene(t)
	return helmRelease{s, s.terminal()}
}

// set installs or upgrades with just these values, and returns the notes.
func (r helmRelease) set(values string) string {
	r.Helper()
	return r.user.must("helm upgrade --install lapse " + chart + " -n lapse --create-namespace --reset-values -f " + r.user.write("values.yaml", values))
}

// restart runs lapse as the release now has it, and waits until the rights that it publishes have the text.
func (r helmRelease) restart(right string) {
	r.Helper()
	if r.lapse != nil {
		require.NoError(r, r.lapse.Stop())
	}
	r.startRendered("lapse")
	r.awaitOutput(r.user.shell, `kubectl -n lapse get configmap lapse -o 'jsonpath={.data.rights\.v1\.json}'`, right)
}

// offer asks the API server whether it would take the object from the client. Without a namespace, it is in the scene's.
func (r helmRelease) offer(author client.Client, document string) error {
	r.Helper()
	o := &unstructured.Unstructured{}
	require.NoError(r, yaml.Unmarshal([]byte(document), o), document)
	if o.GetNamespace() == "" {
		o.SetNamespace(r.namespace)
	}
	return author.Create(r.Context(), o, client.DryRunAll)
}

// awaitAnswer waits until an administrator's object is refused with the text or, if that is empty, admitted.
func (r helmRelease) awaitAnswer(document, refusal string) {
	r.Helper()
	r.until(fmt.Sprintf("the answer to %s is %q", document, refusal), func() bool {
		err := r.offer(cluster.Client, document)
		return refusal == "" && err == nil || refusal != "" && err != nil && strings.Contains(err.Error(), refusal)
	})
}

func assertAnswer(tb testing.TB, err error, refusal, about string) {
	tb.Helper()
	if refusal == "" {
		assert.NoError(tb, err, about)
	} else if assert.ErrorContains(tb, err, refusal, about) {
		assert.True(tb, apierrors.IsForbidden(err), about)
	}
}

// exposure is an object to be protected, and what the refusal says that it could go along with. That is empty for none.
type exposure struct{ apiVersion, kind, body, metadata, along string }

func (e exposure) manifest(name string, more ...string) string {
	if e.metadata != "" {
		more = append(more, e.metadata)
	}
	return manifest(e.apiVersion, e.kind, name, e.body, more...)
}

func (e exposure) refusal() string {
	if e.along == "" {
		return ""
	}
	return cannotSee
}

// requireSameAnswers checks that admission refuses each protection as "lapse protect" does with admission off.
// The values have no braces, and the right is one that lapse publishes with them.
func (r helmRelease) requireSameAnswers(values, right string, exposures ...exposure) {
	r.Helper()
	require.NotEmpty(r, exposures[0].along, "the first shows when admission is in force")
	r.set("{" + values + ", admissionPolicies: {checkProtections: false}}")
	r.awaitAnswer(exposures[0].manifest("trial", protected), "")
	r.restart(right)
	var objects []object
	for _, e := range exposures {
		o := r.apply(e.manifest(unique("exposed")))
		objects = append(objects, o)
		output, err := r.user.try(fmt.Sprintf("lapse protect --dry-run %s/%s -n '%s'", o.GetKind(), o.GetName(), cmp.Or(o.GetNamespace(), r.namespace)))
		if assert.Equal(r, e.along != "", err != nil, "%v: %s", e, output) && err != nil {
			assert.Contains(r, output, cannotSee+e.along+": grant lapse list and watch on ", e)
		}
	}
	r.set("{" + values + "}")
	r.awaitAnswer(exposures[0].manifest("trial", protected), cannotSee)
	for i, e := range exposures {
		for _, protection := range []string{protected, ttl("NeVer")} {
			assertAnswer(r, r.offer(cluster.Client, e.manifest("trial", protection)), e.refusal(), fmt.Sprint("creating ", e, protection))
			assertAnswer(r, cluster.Client.Patch(r.Context(), objects[i].DeepCopy(), r.metadataPatch(protection), client.DryRunAll), e.refusal(), fmt.Sprint("labelling ", e, protection))
		}
	}
}

func TestAProtectionThatLapseCouldNotHonourIsRefused(t *testing.T) {
	r := newHelmRelease(t)
	r.definition("chart.example.com", "Namespaced")
	r.apply(manifest("v1", "ServiceAccount", "robot", ""))
	job, covered, lasting := r.job("build"), r.apply(namespaceManifest("covered", protected)), r.apply(namespaceManifest("lasting", ttl("never")))
	r.apply(namespaceManifest("listed"))
	r.apply(namespaceManifest("lapse"))
	r.apply(namespaceManifest("outside"))
	secret := func(along string, metadata ...string) exposure {
		return exposure{"v1", "Secret", "", strings.Join(metadata, ", "), along}
	}
	ownedIn := func(namespace string) string {
		return "namespace: " + namespace + ", " + ownedBy(r.configMap("owner", "namespace: "+namespace))
	}
	volume := func(along, reclaim, namespace string) exposure {
		return exposure{"v1", "PersistentVolume", fmt.Sprintf(`spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /none},
			persistentVolumeReclaimPolicy: %s, claimRef: {namespace: %s, name: data}}`, reclaim, namespace), "", along}
	}

	r.requireSameAnswers("presets: {podsAndJobs: true}, protect: {namespaces: [listed]}", `"jobs.batch":"get,list,watch,delete"`,
		secret("its owner", ownedBy(job)),
		exposure{"chart.example.com/v1", "Widget", "", ownedBy(job), "its owner"},
		exposure{"v1", "Secret", "type: kubernetes.io/service-account-token", annotation("kubernetes.io/service-account.name", "robot"), "its ServiceAccount"},
		secret(""), secret("", ownedIn("covered")), secret("", ownedIn("listed")), secret("", ownedIn("kube-system")), secret("", ownedIn("lapse")),
		exposure{"v1", "PersistentVolumeClaim", staticClaim, ownedBy(job), ""}, volume("", "Delete", r.namespace),
	)
	r.requireSameAnswers("presets: {namespaces: true, readEverything: false}", `"namespaces":"get,list,watch,delete"`,
		secret("its Namespace"), exposure{"chart.example.com/v1", "Widget", "", "", "its Namespace"},
		secret("", "namespace: default"), secret("", in(covered)), secret("", in(lasting)), secret("its owner", ownedIn("lasting")),
		exposure{"v1", "ConfigMap", "", "", ""}, exposure{"scheduling.k8s.io/v1", "PriorityClass", "value: 1", "", ""},
	)
	r.requireSameAnswers(fmt.Sprintf("namespaceOnly: true, scope: {namespaces: [%s]}, extraRules: [{apiGroups: [''], resources: [persistentvolumeclaims], verbs: [%s]}]", r.namespace, deleting),
		`"persistentvolumeclaims":"get,list,watch,delete"`,
		volume("its claim", "Delete", r.namespace), volume("", "Retain", r.namespace), volume("", "Delete", "outside"),
		exposure{"v1", "Endpoints", "", "", "its Service"}, secret("", ownedIn("outside")), secret(""),
	)
	retained := r.apply(volume("", "Retain", r.namespace).manifest("retained", protected))
	assert.Contains(t, r.user.refused(`kubectl patch pv/`+retained.GetName()+` -p '{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}'`),
		"grant lapse list and watch on persistentvolumes with a ClusterRole that is bound to the ServiceAccount lapse/lapse")
}

func TestOnlyWhatIsNewlyWrittenAndCouldBeLostIsRefused(t *testing.T) {
	r := newHelmRelease(t)
	job := r.job("build")
	owned, misspelt := manifest("v1", "Secret", "trial", "", ownedBy(job), protected), manifest("v1", "ConfigMap", "trial", "", `labels: {lapse.dev/Protect: "true"}`)
	oldOwned, oldMisspelt := r.secret("old", ownedBy(job), protected), r.configMap("old", `labels: {lapse.dev/protected: "true"}`, annotation(decide.ProtectLabel, "true"))

	// An install that may delete nothing refuses nothing, whichever way its rights come and go.
	r.set("{}")
	aggregated := r.apply(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "pipelines",
		"rules: [{apiGroups: [example.com], resources: [pipelines], verbs: ["+deleting+"]}]", `labels: {lapse.dev/aggregate-to-controller: "true"}`))
	r.awaitAnswer(owned, "grant lapse list and watch on secrets with a ClusterRole labelled lapse.dev/aggregate-to-controller=true")
	r.awaitAnswer(misspelt, "protects nothing")
	r.user.must("kubectl patch clusterrole " + aggregated.GetName() + ` --type=json -p '[{"op": "remove", "path": "/rules/0/verbs/3"}]'`)
	r.awaitAnswer(owned, "")
	r.awaitAnswer(misspelt, "")
	r.user.must("kubectl create clusterrole by-hand --verb=delete --resource=cronjobs; kubectl create clusterrolebinding by-hand --clusterrole=by-hand --serviceaccount=lapse:lapse")
	r.awaitAnswer(owned, cannotSee)
	r.user.must("kubectl delete clusterrolebinding by-hand")
	r.awaitAnswer(owned, "")

	r.set(`{presets: {podsAndJobs: true}, protect: {selectors: [{matchLabels: {keep: "true"}}]}}`)
	r.awaitAnswer(manifest("v1", "Secret", "trial", "", ownedBy(job), `labels: {keep: "true"}`), cannotSee+"its owner")
	const alone, nothing = "the annotation lapse.dev/protect alone is not enough", " protects nothing: write the label lapse.dev/protect=true"
	for _, test := range []struct{ kind, metadata, refusal string }{
		{"ConfigMap", annotation(decide.ProtectLabel, "true"), alone},
		{"ConfigMap", annotation(decide.ProtectLabel, "true") + `, labels: {lapse.dev/protect: "false"}`, alone},
		{"ConfigMap", `labels: {lapse.dev/Protect: "true"}`, "the label lapse.dev/Protect" + nothing},
		{"ConfigMap", `labels: {lapse.dev/protected: "true"}`, nothing},
		{"ConfigMap", `labels: {lapse.io/protect: "true"}`, nothing},
		{"ConfigMap", `labels: {lapse-dev_protect: ""}`, nothing},
		{"ConfigMap", annotation("lapse.dev/protection", "on"), "the annotation lapse.dev/protection" + nothing},
		{"ConfigMap", annotation(decide.TTLLabel, "never"), nothing},
		{"ConfigMap", `labels: {cleanup.kyverno.io/TTL: Forever}`, nothing},
		{"Namespace", `labels: {lapse.dev/protected: "true", cleanup.kyverno.io/ttl: never}`, nothing},
		{"Namespace", annotation(decide.ProtectLabel, "true"), ""},
		{"Namespace", protected, ""},
		{"ConfigMap", annotation(decide.ProtectLabel, "true") + ", " + protected, ""},
		{"ConfigMap", `labels: {lapse.dev/protected: "true", keep: "true"}`, ""},
		{"ConfigMap", annotation(decide.ProtectLabel, "false"), ""},
		{"ConfigMap", `labels: {lapse.dev/protected: "false"}`, ""},
		{"ConfigMap", `labels: {example.com/protect: "true"}, ` + annotation("lapse.dev/protect-until", "2030-01-02T03:04:05Z"), ""},
		{"ConfigMap", annotation(decide.ProtectLabel, "true") + ", namespace: kube-system", ""},
		{"Secret", ownedBy(job) + `, labels: {lapse.dev/protect: "false"}`, ""},
	} {
		assertAnswer(t, r.offer(cluster.Client, manifest("v1", test.kind, "trial", "", test.metadata)), test.refusal, test.kind+" "+test.metadata)
	}

	r.patch(oldOwned, `labels: {lapse.dev/protect: "yes", team: a}`)
	r.patch(oldMisspelt, "labels: {team: a}")
	ownerless := r.secret("ownerless", protected)
	require.ErrorContains(t, patchMetadata(t.Context(), ownerless, ownedBy(job)), cannotSee+"its owner")
	for _, name := range []string{"system:kube-controller-manager", "system:serviceaccount:kube-system:job-controller"} {
		controller := r.actingAs(name, "system:masters")
		require.NoError(t, r.offer(controller, owned))
		require.NoError(t, controller.Patch(t.Context(), ownerless.DeepCopy(), r.metadataPatch(ownedBy(job)), client.DryRunAll))
	}
	_, replicaSet, pod := r.deployment("web", `lapse.dev/protected: "true"`, protected, annotation(decide.ProtectLabel, "true"))
	assert.Contains(t, replicaSet.GetAnnotations(), decide.ProtectLabel)
	assert.Contains(t, pod.GetLabels(), "lapse.dev/protected")

	r.set("{presets: {podsAndJobs: true}, dryRun: true}")
	r.awaitAnswer(owned, "")
	assert.Contains(t, r.user.must("kubectl create --dry-run=server -f "+r.user.write("misspelt.yaml", "---\n"+misspelt)), nothing, "a dry run warns")
}

func TestThePresetsSeeWhatTheirObjectsTakeAlong(t *testing.T) {
	r := newHelmRelease(t)
	r.definition("chart.example.com", "Namespaced")

	// The chart of the last release had neither of the new values, and --reuse-values does not add them.
	released := filepath.Join(t.TempDir(), "chart")
	require.NoError(t, os.CopyFS(released, os.DirFS(chart)))
	values := regexp.MustCompile(`(?m)^ +(readEverything|checkProtections):.*$`).ReplaceAllString(r.read(chart+"/values.yaml"), "")
	require.NoError(t, os.WriteFile(filepath.Join(released, "values.yaml"), []byte(values), 0o600))
	archive := "--archive=" + r.folderStore().location
	notes := r.user.must("helm install lapse " + released + " -n lapse --create-namespace --set presets.podsAndJobs=true --set 'extraArgs={" + archive + ",--archive-secrets,--discovery-interval=1s}'")
	assert.NotContains(t, notes, "Secrets")
	r.restart(`"persistentvolumeclaims":"get,list,watch"`)
	job := r.job("build")
	claim := r.apply(manifest("v1", "PersistentVolumeClaim", "results", staticClaim, ownedBy(job)))
	assert.Equal(t, "persistentvolumeclaims/results is protected\n", r.user.must("lapse protect pvc/results"))
	r.patch(job, ttl(instant(time.Now().Add(3*time.Second))))
	r.requireKept(job, "ProtectedDependent")
	r.requirePresent(claim)

	// What was archived comes back, even if lapse can no longer see it.
	secrets := r.kyvernoRole(deleting, "secrets")
	archived := r.secret("archived", ownedBy(job), expired)
	r.requireDeleted(archived)
	r.remove(secrets)
	r.awaitAnswer(manifest("v1", "Secret", "trial", "", ownedBy(job), protected), cannotSee)
	r.user.must("lapse restore secret/archived " + archive)
	assert.Len(t, r.reborn(archived).GetOwnerReferences(), 1)

	notes = r.user.must("helm upgrade lapse " + chart + " -n lapse --reuse-values --set presets.namespaces=true")
	assert.Contains(t, notes, "every resource, Secrets included")
	assert.Contains(t, r.user.refused("kubectl auth can-i get secrets --as system:serviceaccount:lapse:lapse"), "no")
	r.restart(`"widgets.chart.example.com":"list,watch"`)
	for _, kind := range [][2]string{{"v1", "Secret"}, {"chart.example.com/v1", "Widget"}} {
		namespace := r.apply(namespaceManifest(unique("preview")))
		kept := r.apply(manifest(kind[0], kind[1], "kept", "", in(namespace), protected))
		r.patch(namespace, expired)
		r.requireKept(namespace, "ProtectedDependent")
		r.requirePresent(kept)
	}
	empty := r.apply(namespaceManifest("empty"))
	for _, metadata := range []string{annotation(decide.ProtectLabel, "true"), `labels: {lapse.dev/Protect: "true"}`} {
		require.ErrorContains(t, r.offer(cluster.Client, manifest("v1", "Secret", "trial", "", in(empty), metadata)), "write the label lapse.dev/protect=true")
	}
	r.patch(empty, expired)
	r.awaitAudit(empty, "deleted", "Expired")
}

func TestReadEverythingFollowsTheNamespacesPresetUnlessItIsSet(t *testing.T) {
	needs(t, "helm")
	s := parallelScene(t)
	sh := s.newShell()
	const everything = "- apiGroups:\n    - '*'\n    resources:\n    - '*'\n    verbs:\n    - list\n    - watch\n"
	const inRoles = "namespaceOnly: true, scope: {namespaces: [ci]}, "
	for values, want := range map[string]bool{
		"presets: {namespaces: true}": true, "presets: {readEverything: true}": true, inRoles + "presets: {readEverything: true}": true,
		"presets: {namespaces: true, readEverything: false}": false, "presets: {podsAndJobs: true, configMaps: true}": false,
	} {
		rendered := sh.must("helm template lapse " + chart + " -n lapse -f " + sh.write("values.yaml", "{"+values+"}"))
		assert.Equal(t, want, strings.Contains(rendered, everything), values)
		assert.NotContains(t, rendered, "- secrets", values)
	}
	for _, preset := range []string{"namespaces", "read-everything"} {
		assert.Contains(t, s.read(chart+"/presets/"+preset+".yaml"), "- apiGroups: [\"*\"]\n    resources: [\"*\"]\n    verbs: [list, watch]\n")
	}
	// Whoever may make nothing cluster-scoped has turned off the three admission policies that there were.
	rendered := sh.must("helm template lapse " + chart + " -n lapse -f " + sh.write("values.yaml",
		"{"+inRoles+"presets: {podsAndJobs: true}, admissionPolicies: {warnings: false, requireDeleteRight: false, backstop: false}}"))
	assert.NotRegexp(t, "kind: (Cluster|Validating)|ipaddresses|persistentvolumes", rendered)
}
