package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
)

func TestAnObjectStaysUntilTheBucketTakesIt(t *testing.T) {
	s := parallelScene(t, "configmaps")
	bucket, serve := s.bucketStore()
	o := s.configMap("due", expired)
	user := s.archiving(bucket)
	s.awaitAudit(o, "failed", "ArchiveFailed")
	s.awaitEvent(o, "ArchiveFailed")
	s.requirePresent(o)
	serve()
	s.requireDeleted(o)
	assert.Equal(t, []string{"due"}, user.archived(""))
}

// A limit on the size of files makes a write fail part-way, as a full disk does, and needs no privilege.
func TestAFullDiskLosesNothing(t *testing.T) {
	needs(t, "prlimit")
	s := parallelScene(t, "configmaps")
	folder := s.folderStore()
	user := s.archiving(folder)
	limit := fmt.Sprintf("prlimit --pid %d --fsize=", s.lapse.PID())
	user.must(limit + "4096:")
	text := strings.Repeat("x", 100_000)
	o := s.withData("large", "text: "+text, expired)
	assert.Contains(t, s.awaitAudit(o, "failed", "ArchiveFailed").Detail, "file too large")
	s.requirePresent(o)
	assert.Empty(t, user.archived(""))
	user.must(limit + "unlimited:")
	s.requireDeleted(o)
	assert.Equal(t, 1, strings.Count(user.must("find "+folder.location+" -type f"), "\n"), "the failures left nothing behind")
	user.must(`lapse restore "$A" cm/large`)
	assert.Equal(t, text, field(s.reborn(o), "data", "text"))
}

// archiveLists leaves out the guards' lists, which read only metadata.
func archiveLists(namespace object, resource string) filter {
	return func(r request) bool {
		return sent(http.MethodGet, namespace.GetName()+"/"+resource)(r) && !strings.Contains(r.accept, "PartialObjectMetadata")
	}
}

func TestAKillInMidWriteLosesNothing(t *testing.T) {
	s := parallelScene(t, "namespaces")
	s.grant(reading, "configmaps", "services")
	proxy, preview, folder := s.throughProxy(), s.otherNamespace(expired), s.folderStore()
	contents := []object{s.withData("first", "text: "+strings.Repeat("x", 100_000), in(preview)), s.apply(manifest("v1", "Service", "last", "spec: {clusterIP: None}", in(preview)))}
	listsServices := archiveLists(preview, "services")
	heal := proxy.inject(listsServices, hang)
	user := s.archiving(folder)
	s.awaitRequests(1, listsServices)
	s.lapse.Kill()
	require.NotEmpty(t, user.must("find "+folder.location+" -type f -size +50k"), "the write was under way")
	assert.Empty(t, user.archived("-A"))
	s.requirePresent(preview)

	heal()
	s.archiving(folder)
	s.requireDeleted(preview)
	user.must(`lapse restore "$A" ns/` + preview.GetName())
	for _, o := range contents {
		assert.Equal(t, o.Object["data"], s.reborn(o).Object["data"])
	}
}

func TestANamespaceStaysIfItsContentsCannotBeRead(t *testing.T) {
	s := parallelScene(t, "namespaces")
	s.grant(reading, "configmaps")
	preview := s.otherNamespace(expired)
	s.throughProxy().inject(archiveLists(preview, "configmaps"), answer(http.StatusNotFound, ""))
	s.archiving(s.folderStore())
	s.awaitAudit(preview, "failed", "ArchiveFailed")
	s.requirePresent(preview)
}

func TestTheArchiveHasTheVeryVersionThatWasDeleted(t *testing.T) {
	s := parallelScene(t, "configmaps")
	proxy := s.throughProxy()
	o := s.withData("busy", "version: first", expired)
	release := proxy.holdUp(deleteOf(o))
	user := s.archiving(s.folderStore())
	s.awaitRequests(1, deleteOf(o))
	s.withData("busy", "version: second", expired)
	release()
	s.requireDeleted(o)
	user.must(`lapse restore "$A" cm/busy`)
	assert.Equal(t, "second", field(s.reborn(o), "data", "version"))
}

func TestAProtectionThatComesWhileAnObjectIsArchivedKeepsIt(t *testing.T) {
	s := parallelScene(t, "configmaps")
	proxy, other := s.throughProxy(), s.otherNamespace()
	o := s.configMap("slow", expired, in(other))
	reads := sent(http.MethodGet, "/configmaps/slow")
	release := proxy.holdUp(reads)
	s.archiving(s.folderStore())
	s.awaitRequests(1, reads)
	s.patch(other, protected)
	s.requireKept(s.configMap("marker", ttl("2s"), in(other)), "Protected")
	release()
	s.requireKept(o, "Protected")
}

// storedEntry is the format as it was first released. Every release must read it.
const storedEntry = `{
  "apiVersion": "archive.lapse.dev/v1", "kind": "Deletion", "time": "DAYT03:04:05.006Z", "resource": "configmaps", "namespace": "NAMESPACE", "name": "stored",
  "uid": "0e5cbf34", "rule": "ttl-label", "ttl": "2h", "reason": "Expired", "deadline": "DAYT03:04:05Z"
}
{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "NAMESPACE", "name": "stored", "uid": "0e5cbf34", "resourceVersion": "7"}, "data": {"day": "DAY"}}
`

// today is fixed, so that two entries of one age are of one day even if midnight falls between them.
var today = time.Now().UTC()

func (s *scene) storeEntry(folder store, daysAgo int, text string) (path string) {
	s.Helper()
	day := today.AddDate(0, 0, -daysAgo).Format(time.DateOnly)
	path = filepath.Join(folder.location, "deleted", day, s.namespace, "configmaps", "stored@0e5cbf34.json")
	require.NoError(s, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(s, os.WriteFile(path, []byte(strings.NewReplacer("DAY", day, "NAMESPACE", s.namespace).Replace(text)), 0o600))
	return path
}

func TestOldEntriesExpireAndNothingElseDoes(t *testing.T) {
	s := parallelScene(t, "configmaps")
	folder := s.folderStore()
	old, recent := s.storeEntry(folder, 9, storedEntry), s.storeEntry(folder, 5, storedEntry)
	foreign := filepath.Join(filepath.Dir(old), "notes.json")
	require.NoError(t, os.WriteFile(foreign, nil, 0o600))
	heal := s.throughProxy().inject(everything, dated(-time.Hour))
	s.archiving(folder, "--archive-retention=1w")
	s.requireKept(s.configMap("due", ttl("2s")), "ClockSkew")
	require.FileExists(t, old, "a clock that is ahead expires nothing")

	heal()
	require.NoError(t, s.lapse.Stop())
	require.NoError(t, os.WriteFile(old, nil, 0o600)) // the first process may have caught up already
	user := s.archiving(folder, "--archive-retention=1w")
	s.awaitLog("removed old entries")
	assert.NoFileExists(t, old)
	assert.FileExists(t, foreign)
	assert.FileExists(t, recent)
	user.must(`lapse restore "$A" cm/stored`)
}

func TestWhileTheStopIsOnOldEntriesStayAndPoliciesSayPaused(t *testing.T) {
	s := policyScene(t, "configmaps").withKyverno()
	folder := s.folderStore()
	own, old := s.ownConfigMap(s.withHome(), annotation(decide.PausedAnnotation, "true")), s.storeEntry(folder, 9, storedEntry)
	policies := []object{s.policy("ours", doomedConfigMaps, atOnce), s.cleanupPolicy("cleanup", nightly(), cleanupDoomed), s.deletingPolicy("deleting", nightly(), deleteDoomed)}
	awaitAll := func(reason string) {
		for _, policy := range policies {
			s.awaitReason(policy, reason)
		}
	}
	heal := s.throughProxy().inject(func(r request) bool { return r.query.Get("fieldSelector") == "metadata.name=lapse" }, answer(http.StatusInternalServerError, ""))
	s.archiving(folder, "--archive-retention=1w")
	s.requireKept(s.configMap("marker", ttl("2s")), "Unknown")
	require.FileExists(t, old, "the stop cannot be seen")
	heal()
	awaitAll("Paused")
	s.requireKept(s.configMap("later", ttl("3s")), "Paused")
	require.FileExists(t, old)

	s.patch(own, released)
	s.awaitLog("removed old entries")
	assert.NoFileExists(t, old)
	awaitAll("Active")
	s.patch(own, annotation(decide.PausedAnnotation, "true"))
	awaitAll("Paused")
}

func TestADamagedEntryIsNamedAndNoOlderOnePassesForIt(t *testing.T) {
	s := parallelScene(t)
	folder := s.folderStore()
	user := s.terminal("A=--archive=" + folder.location)
	s.storeEntry(folder, 2, storedEntry)
	s.storeEntry(folder, 1, storedEntry[:len(storedEntry)-20])
	assert.Contains(t, user.refused(`lapse restore "$A" cm/stored`), "stored@0e5cbf34.json is damaged")
	s.storeEntry(folder, 1, strings.Replace(storedEntry, "dev/v1", "dev/v2", 1))
	sound := s.storeEntry(folder, 3, strings.ReplaceAll(storedEntry, "stored", "sound"))
	require.NoError(t, os.Rename(sound, strings.Replace(sound, "stored@", "sound@", 1)))
	assert.Regexp(t, "(?s)configmaps/sound restored.*use a later release", user.refused(`lapse restore "$A" --since 1w`))
	assert.Len(t, s.configMapsLeft(), 1)
	assert.Regexp(t, "(?s)configmaps/stored.*use a later release", user.refused(`lapse restore "$A" --list`))
}

func TestADryRunArchivesNothing(t *testing.T) {
	s := parallelScene(t, "configmaps")
	folder := s.folderStore()
	s.archiving(folder, "--dry-run")
	s.awaitAudit(s.configMap("due", expired), "dry-run", "DryRun")
	assert.NoDirExists(t, folder.location)
}
