package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

const (
	previewChart = "testdata/preview"
	dueAtOnce    = " --labels cleanup.kyverno.io/ttl=0"
	// password is a value of that chart.
	password = "hush-hush-value"
)

// releases is a scene whose lapse may remove them, and a terminal with Helm.
type releases struct {
	*scene
	sh   terminal
	helm string
}

// releaseScene is newScene with the rights on the chart's settings, and on those resources.
func releaseScene(tb testing.TB, resources ...string) releases {
	tb.Helper()
	needs(tb, "helm", "kubectl")
	s := newScene(tb, append(resources, "configmaps", "secrets")...)
	s.grant("create", "secrets")
	return releases{s, s.terminal(), "helm"}
}

func parallelReleases(t *testing.T, resources ...string) releases {
	t.Helper()
	t.Parallel()
	return releaseScene(t, resources...)
}

func chartWorkloads() []string {
	return []string{"services", "serviceaccounts", "persistentvolumeclaims", "pods", "deployments.apps", "statefulsets.apps", "replicasets.apps"}
}

// withEachHelm runs the test with Helm 4, and with Helm 3 if that is on the PATH as helm3.
func withEachHelm(t *testing.T, test func(releases), resources ...string) {
	t.Helper()
	t.Parallel()
	for _, program := range []string{"helm", "helm3"} {
		t.Run(program, func(t *testing.T) {
			needs(t, program)
			r := parallelReleases(t, resources...)
			r.helm = program
			test(r)
		})
	}
}

func (r releases) deployCommand(name, flags string, extra ...string) string {
	if len(extra) > 0 {
		flags += " --set-file extra=" + r.sh.write(unique("extra"), strings.ReplaceAll(strings.Join(extra, "\n---\n"), "\t", " "))
	}
	return fmt.Sprintf("%s upgrade --install %s %s %s", r.helm, name, previewChart, flags)
}

// deploy installs or upgrades the chart, with the extra documents.
func (r releases) deploy(name, flags string, extra ...string) {
	r.Helper()
	r.sh.must(r.deployCommand(name, flags, extra...))
}

// contents names the objects of those kinds in a namespace, but for those that are being deleted.
func (r releases) contents(namespace, kinds string) (names []string) {
	r.Helper()
	for _, item := range decode[metav1.PartialObjectMetadataList](r.sh, fmt.Sprintf("kubectl get %s -n %s -o json", kinds, namespace)).Items {
		if item.DeletionTimestamp == nil {
			names = append(names, item.Kind+"/"+item.Name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

func (r releases) settings() []string { return r.contents(r.namespace, "configmaps,secrets") }

// awaitRelease waits for the release's line with that outcome, and fails at once should lapse delete it instead.
func (r releases) awaitRelease(name, outcome, reason string) harness.Line {
	r.Helper()
	line := r.awaitLine(fmt.Sprint("the release ", name, " to be ", outcome, " as ", reason), func(line harness.Line) bool {
		return line.Resource == "releases.helm.sh" && line.Name == name && (line.Outcome == outcome && line.Reason == reason || line.Outcome == "deleted")
	})
	require.Equal(r, outcome, line.Outcome, name)
	return line
}

func (r releases) requireGone(name string) harness.Line {
	r.Helper()
	return r.awaitRelease(name, "deleted", "Expired")
}

// requireWhole waits for lapse to keep the release, checks that it has deleted none of it, and returns the detail.
func (r releases) requireWhole(name, reason string) string {
	r.Helper()
	detail := r.awaitRelease(name, "kept", reason).Detail
	require.Empty(r, r.deletedOf(name))
	return detail
}

// deletedOf returns what the audit trail says has gone with the release, in that order.
func (r releases) deletedOf(name string) (parts []string) {
	for _, line := range r.lapse.Audit() {
		if line.Release == path.Join(r.namespace, name) && line.Outcome == "deleted" {
			parts = append(parts, line.Resource+"/"+line.Name)
		}
	}
	return parts
}

func isDryRun(r request) bool { return strings.Contains(r.body, "dryRun") }

// deletesInEarnest picks the DELETEs that are no dry runs, of what has that at the end of its name.
func deletesInEarnest(suffix string) filter {
	return func(r request) bool { return sent(http.MethodDelete, suffix)(r) && !isDryRun(r) }
}

// forge writes the record of a first revision that is due, with those fields in its body.
func (r releases) forge(name string, fields map[string]any) {
	r.Helper()
	r.record(name, fields, `cleanup.kyverno.io/ttl: "0"`)
}

// record writes the record of a first revision, with those fields in its body and those labels besides Helm's.
func (s *scene) record(name string, fields map[string]any, labels string) object {
	s.Helper()
	fields["name"], fields["namespace"], fields["version"], fields["info"] = name, s.namespace, 1, map[string]string{"status": "deployed"}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	require.NoError(s, json.NewEncoder(writer).Encode(fields))
	require.NoError(s, writer.Close())
	return s.apply(manifest("v1", "Secret", "sh.helm.release.v1."+name+".v1",
		"type: helm.sh/release.v1, stringData: {release: "+base64.StdEncoding.EncodeToString(packed.Bytes())+"}",
		fmt.Sprintf(`labels: {owner: helm, name: %s, version: "1", status: deployed, %s}`, name, labels)))
}

// memberOf is the metadata by which an object belongs to a release.
func memberOf(namespace, name string) string {
	return fmt.Sprintf("labels: {app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: %s, meta.helm.sh/release-namespace: %s}", name, namespace)
}

// named returns an object of the scene's namespace.
func (r releases) named(kind, name string) object {
	r.Helper()
	return decode[object](r.sh, fmt.Sprintf("kubectl get %s/%s -o json", kind, name))
}

// letEditDelete adds a custom resource to the role edit, as operators do.
func (r releases) letEditDelete(kind gadgets) {
	r.Helper()
	r.removeAtEnd(r.apply(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", unique("edit-gadgets"),
		fmt.Sprintf("rules: [{apiGroups: [%s], resources: [gadgets], verbs: [delete]}]", kind.group), `labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}`)))
	r.awaitOutput(r.sh.shell, "kubectl get clusterrole/edit -o yaml", kind.group)
}
