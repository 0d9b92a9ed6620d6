package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (t terminal) writeAll(files map[string]string) {
	t.Helper()
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Join(t.home, filepath.Dir(name)), 0o700))
		t.write(name, text)
	}
}

func TestValidateFindsOnlyRealMistakesInARepository(t *testing.T) {
	user := offlineTerminal(t)
	withTTL := func(value string) string { return strings.Replace(savedJob, "1d", value, 1) }
	const patch = "apiVersion: lapse.dev/v1alpha1\nkind: ClusterExpiryPolicy\nmetadata: {name: old-jobs}\nspec: {expire: {after: 1h}}\n"
	others := map[string]string{
		"chart/Chart.yaml": "apiVersion: v2\nname: web\n", "chart/values.yaml": "ttl: 1h\n",
		"chart/templates/job.yaml":        withTTL(`"{{ .Values.ttl }}"`),
		"chart/templates/sub/policy.yaml": "{{- if .Values.clean }}\n" + savedPolicy + "{{- end }}\n",
		"prod/shorter.yaml":               patch, "dev/patches/shorter.yaml": patch, "prod/remove.yaml": "- {op: remove, path: /spec}\n",
		"flux/job.yaml": withTTL(`"${TTL}"`), "flux/default.yaml": withTTL("${TTL:=1h}"), "tekton/job.yaml": withTTL("$(params.ttl)"), "argo/job.yaml": withTTL(`"{{ttl}}"`),
		"flux/policy.yaml":  strings.NewReplacer("2h", "${AFTER}", "old-jobs", "one").Replace(savedPolicy),
		"flux/limited.yaml": strings.Replace(savedPolicy, "old-jobs", "two", 1) + "  limits:\n    maxDeletes: ${MOST}\n",
		"flux/named.yaml":   strings.Replace(savedPolicy, "old-jobs", "${NAME}", 1),
		"flux/kyverno.yaml": "---\n" + manifest(cleanupVersion, "ClusterCleanupPolicy", "three", spec(`schedule: "${WHEN}"`, cleanupDoomed)),
		"ansible/job.yml":   withTTL("{{ ttl }}"), "tsconfig.json": "{ // comments\n\"strict\": true, /* and more: [ */ }", "empty.yaml": "",
		"mkdocs.yml": "a: 1\na: 2\n", "stack.json": `{"Kind": "x"}`, "notes.yaml": "# kind: ExpiryPolicy\na: [",
	}
	user.writeAll(others)
	user.writeAll(map[string]string{
		"base/policy.yaml": savedPolicy, "dev/policy.yaml": savedPolicy, "base/job.yaml": savedJob,
		"prod/kustomization.yaml": "\ufeffapiVersion: kustomize.config.k8s.io/v1beta1\r\nkind: Kustomization\r\npatches:\r\n- path: ./shorter.yaml\r\n",
		"dev/kustomization.yaml":  "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\npatchesStrategicMerge: [patches/shorter.yaml]\n",
	})
	assert.Regexp(t, `^No errors in 2 policies .*\nPassed over 21 files[^\n]*\n$`, user.must("cd; lapse validate --strict -f ."))
	assert.Len(t, others, decode[struct{ PassedOver int }](user, "cd; lapse validate -o json -f .").PassedOver)
	assert.Contains(t, user.must("cd; lapse validate -f chart/templates"), "Passed over 2 files")
	for _, named := range []string{"chart/templates/job.yaml", "flux/policy.yaml", "prod/shorter.yaml", "prod/remove.yaml", "mkdocs.yml"} {
		assert.Regexp(t, named+`:\d+: error`, user.refused("cd; lapse validate -f "+named))
	}

	mistaken := map[string]string{
		"bad/broken.yaml": savedPolicy + "a: [", "bad/job.yaml": withTTL("1y") + "# ${NOT_THE_CAUSE}\n", "bad/tabs.yaml": savedJob + "\ta: b",
		"bad/misspelt.yaml": strings.NewReplacer("2h", "${AFTER}", "exclude", "exlude", "old-jobs", "four").Replace(savedPolicy), "chart/templates/plain.yaml": withTTL("1y"),
		"bad/behind-a-name.yaml":  strings.NewReplacer("2h", "2 fortnights", "old-jobs", "old-${ENV}").Replace(savedPolicy),
		"bad/behind-a-limit.yaml": strings.NewReplacer("exclude", "exlude", "old-jobs", "five").Replace(savedPolicy) + "  limits:\n    maxDeletes: ${MOST}\n",
		"bad/one-line.json":       `{"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"cleanup.kyverno.io/ttl": "1y"}}, "spec": {"hostname": "$(NAME)"}}`,
	}
	user.writeAll(mistaken)
	user.write("bad/key.yaml", "{apiVersion: v1, kind: Pod, metadata: {annotations: {lapse.dev/protect: '${KEEP}'}}}")
	output := user.refused("cd; lapse validate -f .")
	for name := range mistaken {
		assert.Regexp(t, name+`:\d+: error`, output)
	}
	assert.Contains(t, output, "8 errors and 1 warning")
	user.must("cd; lapse validate -f . --exclude ./bad/ --exclude '**/plain.y*ml'")
	assert.Contains(t, user.refused("cd; lapse validate -f . --exclude '['"), "--exclude is")
}
