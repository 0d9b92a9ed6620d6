package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-lapse/lapse/decide"
)

func TestAdmissionTakesAnUnreadableEndForNone(t *testing.T) {
	s := newBareScene(t)
	s.grantIn(s.namespace, "patch", "configmaps")
	s.installAdmission()
	unreadable, readable := annotation(decide.ProtectUntilAnnotation, "soon"), annotation(decide.ProtectUntilAnnotation, ago(-day))
	o := s.copiedConfigMap("kept", protected, unreadable)
	editor, _ := s.listeningClient(s.credentials)
	require.ErrorContains(t, editor.Patch(t.Context(), o, s.metadataPatch(readable), client.DryRunAll), "to give a protection an end")

	credentials, err := cluster.Credentials(t.Context(), "lapse", "lapse")
	require.NoError(t, err)
	lapse, _ := s.listeningClient(credentials)
	try := func(o object) error { return lapse.Delete(t.Context(), o, client.DryRunAll) }
	require.ErrorContains(t, try(o), "lapse may not delete a protected object")
	require.NoError(t, try(s.copiedConfigMap("ending", protected, readable)))

	inside := s.configMap("inside")
	s.apply(namespaceManifest(s.namespace, protected, unreadable))
	s.until("the Namespace covers it", func() bool { return strings.Contains(fmt.Sprint(try(inside)), "in a protected Namespace") })
	s.apply(namespaceManifest(s.namespace, protected, readable))
	s.until("its end is left to lapse", func() bool { return try(inside) == nil })
	s.apply(namespaceManifest(s.namespace))
}

func TestNoTemplateGivesAProtectionWithoutAnEndWhereTheSiteRefusesThose(t *testing.T) {
	const (
		refusal = "only some groups"
		pod     = "metadata: {labels: {a: b}}, spec: {" + containers + "}"
	)
	r := newHelmRelease(t)
	r.set("{}")
	older := r.apply(manifest("apps/v1", "Deployment", "older",
		`spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}, annotations: {lapse.dev/protect: "true"}}, spec: {`+containers+"}}}"))
	r.set("{protect: {endless: {refuse: true, groups: []}}}")
	r.awaitAnswer(manifest("v1", "ConfigMap", "x", "", protected), refusal)

	for _, test := range []struct{ version, kind, spec string }{
		{"batch/v1", "CronJob", `spec: {schedule: "@daily", jobTemplate: {metadata: {%s}, spec: {template: {spec: {restartPolicy: Never, ` + containers + "}}}}}"},
		{"apps/v1", "StatefulSet", "spec: {selector: {matchLabels: {a: b}}, template: {" + pod + "}, volumeClaimTemplates: [{metadata: {name: data, %s}, " + staticClaim + "}]}"},
		{"apps/v1", "Deployment", "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {" + containers +
			", volumes: [{name: data, ephemeral: {volumeClaimTemplate: {metadata: {%s}, " + staticClaim + "}}}]}}}"},
	} {
		assertAnswer(t, r.offer(cluster.Client, manifest(test.version, test.kind, "x", fmt.Sprintf(test.spec, protected))), refusal, test.kind)
		assertAnswer(t, r.offer(cluster.Client, manifest(test.version, test.kind, "x", fmt.Sprintf(test.spec, "labels: {c: d}"))), "", test.kind)
	}

	// An object cannot take over the protection that its template has had from before.
	const swap = `'{"metadata": {"labels": {"lapse.dev/protect": "true"}}, "spec": {"template": {"metadata": {"annotations": null}}}}'`
	assert.Contains(t, r.user.refused(fmt.Sprintf("kubectl -n %s patch deploy/older --type merge --dry-run=server -p %s", older.GetNamespace(), swap)), refusal)
}
