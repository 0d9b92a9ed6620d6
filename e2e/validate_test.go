package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

const (
	savedPolicy = `apiVersion: lapse.dev/v1alpha1
kind: ClusterExpiryPolicy
metadata:
  name: old-jobs
spec:
  match:
    resources: [jobs]
  exclude:
    - names: [baseline]
  conditions:
    - name: succeeded
      expression: object.status.?succeeded.orValue(0) > 0
  expire:
    after: 2h
`
	savedJob = `apiVersion: batch/v1
kind: Job
metadata:
  name: build
  creationTimestamp: 2030-01-02T00:00:00Z
  labels:
    cleanup.kyverno.io/ttl: 1d
status:
  succeeded: 1
`
)

type validated struct {
	Valid            bool
	Policies, Labels int
	Verdicts         []verdict
}

// offlineTerminal has no cluster.
func offlineTerminal(t *testing.T) terminal {
	t.Helper()
	t.Parallel()
	home := t.TempDir()
	return terminal{shell{t, home, []string{"HOME=" + home, "PATH=" + plainBinaries + string(os.PathListSeparator) + os.Getenv("PATH")}}}
}

func TestFilesAsPeopleSaveThemGiveTheSameResultAsCleanOnes(t *testing.T) {
	user := offlineTerminal(t)
	asJSON := func(text string) string {
		encoded, err := yaml.YAMLToJSON([]byte(text))
		require.NoError(t, err)
		return string(encoded)
	}
	clean := savedPolicy + "---\n" + savedJob
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	check := func(text string) (validated, string) {
		file := user.write("saved.yaml", text)
		result := decode[validated](user, fmt.Sprintf("lapse validate -o json -f %s --objects - --now 2030-01-02T03:00:00Z <%[1]s", file))
		result.Verdicts = slices.DeleteFunc(result.Verdicts, func(v verdict) bool { return v.Name != "build" })
		return result, user.must("lapse rbac -f " + file)
	}
	want, wantRole := check(clean)
	require.Equal(t, []int{1, 1, 1}, []int{want.Policies, want.Labels, len(want.Verdicts)})
	require.Equal(t, "Expired", want.Verdicts[0].Reason)
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "a byte-order mark": "\ufeff" + clean, "UTF-16": utf16, "no last line end": strings.TrimSpace(clean),
		"comments":        "# policies\n" + strings.ReplaceAll(clean, "\n", " # note\n"),
		"empty documents": "---\n---\n# nothing\n---\n" + clean + "---\n...\n",
		"JSON":            "\ufeff" + asJSON(savedPolicy) + "\r\n\t" + asJSON(savedJob),
		"a List":          fmt.Sprintf(`{"apiVersion": "v1", "kind": "List", "items": [%s, %s]}`, asJSON(savedPolicy), asJSON(savedJob)),
		"other kinds":     "{apiVersion: v1, kind: Service, metadata: {name: web}}\n---\n" + clean + "---\n{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: other}}",
		"letter case":     strings.NewReplacer("[jobs]", "[Job]", "2h", "2H").Replace(clean),
	} {
		got, role := check(text)
		assert.Equal(t, want, got, name)
		assert.Equal(t, wantRole, role, name)
	}
}

func TestAMistakeIsRefusedWithItsFileAndLine(t *testing.T) {
	user := offlineTerminal(t)
	for _, mistake := range [][3]string{
		{"exclude:", "exlude:", `8: error: .*unknown field "exlude"`},
		{"- names:", "- nmes:", `9: error: .*unknown field "exclude\[0\].nmes"`},
		{"    after: 2h", "    After: 2h", `14: error: .*unknown field "expire.After"`},
		{"  expire:\n    after", "expire:\n    after", `13: error: unknown field "expire"`},
		{"  name: old-jobs", "  name: old-jobs\n  anotations: {}", `5: error: .*"anotations"`},
		{"after: 2h", "after: 2M", `14: error: .*minutes or months`},
		{"after: 2h", "after: 2h\n    after: 3h", `15: error: "after" is given on line 14 too`},
		{"> 0", "> ", `1[012]: error: .*does not compile`},
		{"kind: ClusterExpiryPolicy", "kind: ClusterExpiryPolcy", `2: error: lapse has no kind`},
		{"kind: ClusterExpiryPolicy", "kind: clusterexpirypolicy", `2: error: .*write kind: ClusterExpiryPolicy`},
		{"kind: ClusterExpiryPolicy", "Kind: ClusterExpiryPolicy", `2: error: .*write kind`},
		{"v1alpha1", "v1", `1: error: .*apiVersion: lapse.dev/v1alpha1`},
		{"    resources:", "\tresources:", `7: error: it is not valid YAML`},
		{"ttl: 1d", "ttl: 1y", `22: error: .*years differ in length`},
		{"ttl: 1d", "ttl: 0", `22: error: .*put it in quotes`},
		{"status:", "spec:\n  template:\n    metadata:\n      labels: {cleanup.kyverno.io/ttl: x}\nstatus:", `26: error: .*malformed`},
		{"  labels:", "  annotations:", `22: warning: .*make it a label`},
		{"    resources: [jobs]", "    - resources: [jobs]", `6: error: .*match has a list where a mapping of keys to values belongs\n`},
		{"[baseline]", "baseline", `8: error: .*exclude.names has text where a list belongs\n`},
		{"after: 2h", "after: 2", `14: error: .*expire.after has a number where text, in quotes, belongs\n`},
		{"  name: old-jobs", "  name: old-jobs\n  creationTimestamp: '2030-01-02 03:04:05'", `5: error: .*write it with T and a zone, as in 2030-01-02T03:04:05Z\n`},
		{"[jobs]", "[persistentvolumes]", `5: warning: .*--protect-resources`},
		{"[jobs]", "[jbos]", `7: warning: .*"jbos"`},
	} {
		text := strings.Replace(savedPolicy+"---\n"+savedJob, mistake[0], mistake[1], 1)
		output := user.refused("lapse validate --strict -f " + user.write("policy.yaml", strings.ReplaceAll(text, "\n", "\r\n")))
		assert.Regexp(t, "policy.yaml:"+mistake[2], output)
	}
	user.must("lapse validate -f $HOME/policy.yaml") // a warning alone passes
}

func TestAFileBeyondTheLimitsIsRefused(t *testing.T) {
	user := offlineTerminal(t)
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		"a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200): "nested more than 100 deep", strings.Repeat(`{"a":`, 1_000_000): "exceeded max depth", bomb: "more than 1000000 values",
	} {
		assert.Contains(t, user.refused("lapse validate -f "+user.write("big.yaml", text)), want)
	}
	assert.Contains(t, user.refused("yes '# endless' | lapse validate -f -"), "stdin: error: it is larger than 16 MiB")
}

func TestValidateReadsAFolderWholeAndReportsEachFile(t *testing.T) {
	user := offlineTerminal(t)
	assert.Regexp(t, `^No errors in 1\d policies`, user.must("lapse validate --strict -f ../deploy/examples"))
	assert.Contains(t, user.refused("lapse validate -f $HOME"), "no file whose name ends in")
	assert.Contains(t, user.refused("true | lapse validate --strict -f -"), "stdin: warning: it has no objects")
	assert.Contains(t, user.refused("lapse validate -f $HOME/none.yaml"), "none.yaml: error: no such file")
	require.NoError(t, os.MkdirAll(filepath.Join(user.home, "deep", ".git"), 0o700))
	user.write("deep/.git/broken.yaml", "a: [")
	user.write("patch.yaml", "- {op: remove, path: /spec}")
	user.write("values.yaml", "replicas: 2")
	user.write("deep/A.YML", strings.Replace(savedJob, "1d", "1y", 1))
	user.write("z.yaml", strings.Replace(savedJob, "1d", `"30"`, 1))
	output := user.refused("cd; lapse validate -f .")
	assert.Regexp(t, `^deep/A.YML:7: error: .*\nz.yaml:7: error: .*\nPassed over 2 files.*\nlapse: the files have 2 errors and 0 warnings\n$`, output)
}

func TestAPolicyCanBeTriedOnObjectsInAFile(t *testing.T) {
	user := offlineTerminal(t)
	job := func(name, status string, metadata ...string) string {
		return manifest("batch/v1", "Job", name, "status: {"+status+"}", append(metadata, `creationTimestamp: "2030-01-02T00:00:00Z"`)...)
	}
	policies := user.write("policies.yaml", savedPolicy+"---\n"+manifest(cleanupVersion, "ClusterCleanupPolicy", "unused", spec(`schedule: "0 * * * *"`,
		"match: {any: [{resources: {kinds: [Widget]}}]}", all(`{key: "{{ users }}", operator: Equals, value: 0}`),
		`context: [{name: users, apiCall: {urlPath: "/api/v1/namespaces/{{ request.namespace }}/pods?labelSelector=uses={{ target.metadata.name }}", jmesPath: "length(items)"}}]`)))
	objects := user.write("objects.yaml", strings.Join([]string{
		job("done", "succeeded: 1"), job("running", ""), job("baseline", "succeeded: 1"), job("covered", "succeeded: 1", "namespace: prod"),
		job("system", "succeeded: 1", "namespace: kube-system"), job("owner", "succeeded: 1", "uid: abc"), namespaceManifest("prod", protected),
		manifest("v1", "Pod", "dependent", "", `labels: {lapse.dev/protect: "true", uses: used}`, "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: owner, uid: abc}]"),
		manifest("example.com/v1", "Widget", "used", ""), manifest("example.com/v1", "Widget", "unused", ""),
	}, "\n---\n"))
	at := func(now string) map[string]string {
		reasons := map[string]string{}
		for _, v := range decode[validated](user, fmt.Sprintf("lapse validate -o json -f %s --objects %s --now %s", policies, objects, now)).Verdicts {
			reasons[v.Name] = v.Reason
		}
		return reasons
	}
	assert.Equal(t, map[string]string{
		"done": "Expired", "running": "ConditionFalse", "baseline": "NotMatched", "covered": "Protected", "system": "ProtectedNamespace",
		"owner": "ProtectedDependent", "prod": "Protected", "dependent": "Protected", "used": "ConditionFalse", "unused": "NotYetDue",
	}, at("2030-01-02T02:00:00Z"))
	assert.Equal(t, "NotYetDue", at("2030-01-02T01:59:59Z")["done"])
	assert.Regexp(t, `default +jobs.batch/done +NotYetDue +2030-01-02T02:00:00Z +ClusterExpiryPolicy/old-jobs`, user.must("lapse validate --now 2030-01-02 -f "+policies+" --objects "+objects))
	assert.Contains(t, user.must("lapse validate --objects "+objects), `Kubernetes itself has no "Widget"`)
	assert.Contains(t, user.refused("lapse validate --now noon --objects "+objects), "--now is")
}

func TestPoliciesThatRelateCanBeTriedOnObjectsInAFile(t *testing.T) {
	user := offlineTerminal(t)
	made := func(hour int) string { return fmt.Sprintf(`creationTimestamp: "2030-01-02T%02d:00:00Z"`, hour) }
	const done, preview = `status: {conditions: [{type: Complete, status: "True", lastTransitionTime: "2030-01-02T04:00:00Z"}]}`, "labels: {lifetime: until-idle}"
	objects := user.write("objects.yaml", strings.Join([]string{
		manifest("v1", "ConfigMap", "used", "", made(0)), manifest("v1", "ConfigMap", "unused", "", made(0)), manifest("v1", "Secret", "release", "type: helm.sh/release.v1"),
		manifest("batch/v1", "CronJob", "user", "spec: {jobTemplate: {spec: {template: {spec: {volumes: [{configMap: {name: used}}]}}}}}"),
		manifest("batch/v1", "Job", "c", done, made(1), "labels: {pipeline: a}"), manifest("batch/v1", "Job", "b", done, made(2), "labels: {pipeline: a}"), manifest("batch/v1", "Job", "a", done, made(3), "labels: {pipeline: a}"),
		namespaceManifest("idle", made(0), preview), namespaceManifest("busy", made(0), preview), manifest("apps/v1", "Deployment", "web", "", made(9), "namespace: busy"),
	}, "\n---\n"))
	examples, err := filepath.Abs("../deploy/examples/policies")
	require.NoError(t, err)
	found := map[string]string{}
	for _, v := range decode[validated](user, fmt.Sprintf("lapse validate -o json -f %s/unused-config.yaml %[1]s/newest-runs.yaml %[1]s/idle-previews.yaml --objects %s --now 2030-01-03", examples, objects)).Verdicts {
		if found[v.Name] = v.Reason; !v.Deadline.IsZero() {
			found[v.Name] += v.Deadline.Format(" 02T15")
		}
	}
	assert.Equal(t, map[string]string{
		"used": "InUse", "unused": "DryRun 10T00", "release": "InUse", "user": "NotMatched", "web": "NotYetDue 03T05",
		"a": "Retained", "b": "Retained", "c": "Expired 02T05", "idle": "Expired 02T20", "busy": "NotYetDue 03T05",
	}, found)
}
