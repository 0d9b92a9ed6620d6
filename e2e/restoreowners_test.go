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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

type restored struct {
	Unprotect string
	Items     []struct{ Name, Outcome, Detail string }
}

func TestAnOwnerComesBackWithItsDependentsAndOneCommandUnprotectsThem(t *testing.T) {
	s := parallelScene(t, "jobs.batch", "configmaps")
	s.grant("list,watch", "secrets", "pods")
	job, orphaning := s.succeed(s.job("build"), ago(time.Hour)), s.configMap("orphaning", annotation(decide.PropagationAnnotation, "Orphan"))
	report := s.withData("report", "passed: all", ownedBy(job))
	deeper, token, pod := s.configMap("deeper", ownedBy(report)), s.secret("token", ownedBy(job)), s.pod("worker", ownedBy(job))
	s.configMap("stays", ownedBy(orphaning))
	user := s.archiving(s.folderStore())
	s.patch(job, expired)
	s.patch(orphaning, expired)
	s.requireDeleted(job, orphaning)
	s.awaitGone(report, deeper, token, pod)

	output := user.must(`lapse restore "$A" job/build --dry-run`)
	assert.Contains(t, output, "configmaps/deeper restored (dry run)")
	assert.Contains(t, output, "without --archive-secrets: secrets/token\n")
	assert.Regexp(t, "lacks any dependents of these resources, which lapse could not list: .*services", output)
	assert.Len(t, s.configMapsLeft(), 1)
	assert.Len(t, decode[restored](user, `lapse restore "$A" cm/orphaning -o json`).Items, 1)

	result := decode[restored](user, `lapse restore "$A" job/build -o json`)
	require.Len(t, result.Items, 3)
	assert.Equal(t, job.Object["status"], s.reborn(job).Object["status"])
	assert.Equal(t, report.Object["data"], s.reborn(report).Object["data"])
	assert.True(t, metav1.IsControlledBy(s.reborn(report), s.reborn(job)))
	assert.True(t, metav1.IsControlledBy(s.reborn(deeper), s.reborn(report)))
	s.withData("report", "passed: some", ownedBy(s.reborn(job)))
	assert.Len(t, s.reborn(report).GetManagedFields(), 1)

	user.must("lapse protect cm/deeper; " + result.Unprotect)
	assert.Empty(t, s.reborn(report).GetLabels())
	s.requireKept(s.reborn(job), "ProtectedDependent")
	assert.Contains(t, s.reborn(orphaning).GetLabels(), decide.ProtectLabel, "another restore has protected that")
}

func TestACustomResourceComesBackWithItsStatus(t *testing.T) {
	t.Parallel()
	s, group := newScene(t), unique("group")+".example.com"
	s.removeAtEnd(s.apply(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "runs."+group, fmt.Sprintf(`spec: {group: %s, scope: Namespaced, names: {kind: Run, plural: runs},
		versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`, group))))
	s.grant(deleting, "runs."+group)
	s.apply(manifest(group+"/v1", "Run", "nightly", "spec: {step: 1}"))
	run := s.setStatus(s.apply(manifest(group+"/v1", "Run", "nightly", "spec: {step: 2}", expired)), "phase: Done, observedGeneration: 2")
	user := s.archiving(s.folderStore())
	s.requireDeleted(run)
	user.must(`lapse restore "$A" runs.` + group + "/nightly")
	assert.Equal(t, map[string]any{"phase": "Done", "observedGeneration": int64(1)}, s.reborn(run).Object["status"])
}

func TestABrokenGroupIsRecordedAsLeftOutAndABrokenBuiltInResourceKeepsTheOwner(t *testing.T) {
	s := parallelScene(t, "jobs.batch", "configmaps")
	gadgets := s.ownGadgets("Namespaced")
	s.grant(reading, gadgets.resource)
	through := s.throughProxy()
	user := s.archiving(s.folderStore())
	census := func(resource string) filter {
		return func(r request) bool {
			return strings.HasSuffix(r.path, s.namespace+"/"+resource) && !r.query.Has("labelSelector")
		}
	}
	through.inject(census("gadgets"), answer(500, ""))
	heal := through.inject(census("configmaps"), answer(500, ""))
	job := s.job("build", expired)
	s.awaitAudit(job, "failed", "ArchiveFailed")
	s.requirePresent(job)
	heal()
	s.requireDeleted(job)
	assert.Regexp(t, "could not list: .*"+gadgets.resource, user.must(`lapse restore "$A" job/build`))
}

// The entries were written by the first release.
func TestEntriesOfTheFirstReleaseStillRestore(t *testing.T) {
	needs(t, "kubectl")
	user := parallelScene(t).terminal("A=--archive=testdata/released-archive")
	assert.Contains(t, user.must(`lapse restore "$A" namespace/released`), "does not say what it lacks")
	user.must(`lapse restore "$A" -n released job/alone`)
	assert.Equal(t, "b", user.must("kubectl -n released get cm/owned -o jsonpath={.data.a}"))
	assert.Equal(t, "web", user.must("kubectl -n released get cm/owned -o jsonpath={.metadata.ownerReferences[0].name}"))
	if since(t, 31) { // an older release refuses that status
		assert.Equal(t, "1", user.must("kubectl -n released get job/alone -o jsonpath={.status.succeeded}"))
	}
	assert.Contains(t, user.must("kubectl -n released get deploy/web -o jsonpath={..manager} --show-managed-fields"), "harness")
	assert.Contains(t, user.refused(`lapse restore "$A" -n released secret/token`), "without --archive-secrets")
}

// BenchmarkRestore gives the time for each entry that is listed and each object that is restored, at two sizes.
func BenchmarkRestore(b *testing.B) {
	timed := func(b *testing.B, count int, user terminal, command string) {
		began := time.Now()
		user.must(command + " >/dev/null")
		b.ReportMetric(float64(time.Since(began).Microseconds())/float64(count), "µs/each")
	}
	for _, count := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint("list/", count), func(b *testing.B) {
			s := newBareScene(b)
			folder := s.folderStore()
			first := s.storeEntry(folder, 0, storedEntry)
			text, err := os.ReadFile(first)
			require.NoError(b, err)
			for i := range count - 1 {
				require.NoError(b, os.WriteFile(filepath.Join(filepath.Dir(first), numbered(i)+"@uid.json"), []byte(strings.ReplaceAll(string(text), "stored", numbered(i))), 0o600))
			}
			for b.Loop() {
				timed(b, count, s.terminal(), "lapse restore --list -A --archive "+folder.location)
			}
		})
	}
	for _, count := range []int{100, 1000} {
		b.Run(fmt.Sprint("restore/", count), func(b *testing.B) {
			for b.Loop() {
				s := newScene(b, "configmaps").asShipped()
				s.configMaps(count, withTTL("0"))
				user := s.archiving(s.folderStore())
				s.until("all are gone", func() bool { return len(s.configMapsLeft()) == 0 })
				require.NoError(b, s.lapse.Stop())
				timed(b, count, user, `lapse restore "$A" --since 1h`)
				require.Len(b, s.configMapsLeft(), count)
			}
		})
	}
}
