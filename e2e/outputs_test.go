package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

// fullPipe returns a pipe that takes no more until it is read.
func (s *scene) fullPipe() (from, to *os.File) {
	s.Helper()
	from, to, err := os.Pipe()
	require.NoError(s, err)
	s.Cleanup(func() { _, _ = from.Close(), to.Close() })
	require.NoError(s, to.SetWriteDeadline(time.Now().Add(time.Second)))
	for err == nil {
		_, err = to.WriteString(strings.Repeat(" ", 4096))
	}
	require.ErrorIs(s, err, os.ErrDeadlineExceeded)
	return from, to
}

func (s *scene) awaitHealth(want int) (body string) {
	s.Helper()
	s.until(fmt.Sprint("/healthz answers ", want), func() (same bool) {
		var status int
		status, body = s.fetch("/healthz")
		return status == want
	})
	return body
}

// strandedDeletions returns the names in the audit lines that have gone to the log.
func (s *scene) strandedDeletions() (names []string) {
	for _, logged := range s.lapse.Log() {
		var stranded struct{ Line harness.Line }
		if json.Unmarshal([]byte(logged.Text), &stranded) == nil && stranded.Line.Outcome == "deleted" {
			names = append(names, stranded.Line.Name)
		}
	}
	return names
}

func TestALeaderWhoseAuditTrailIsNotReadStopsSaysSoAndGivesUpItsLease(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.withHome()
	standby := s.replica()
	from, to := s.fullPipe()
	s.outputs = harness.Outputs{Audit: to}
	s.elect(standby, "--workers=2")
	s.configMaps(30, withTTL("0"))
	s.awaitLog("cannot write the audit trail")
	assert.Contains(t, s.awaitHealth(http.StatusServiceUnavailable), "audit trail")
	standby.awaitLog("leading")
	standby.awaitMetric(30-s.metric("lapse_objects_deleted_total"), "lapse_objects_deleted_total")
	assert.Len(t, s.strandedDeletions(), int(s.metric("lapse_objects_deleted_total")))
	assert.LessOrEqual(t, len(s.strandedDeletions()), 2, "one for each worker")

	var first harness.Line
	require.NoError(t, json.NewDecoder(from).Decode(&first))
	assert.Contains(t, s.strandedDeletions(), first.Name)
	go func() { _, _ = io.Copy(io.Discard, from) }()
	s.awaitHealth(http.StatusOK)
	require.NoError(t, standby.lapse.Stop())
	s.awaitGone(s.configMap("later", expired))
}

func TestNothingIsDeletedWhileStandardOutputIsFull(t *testing.T) {
	s := parallelScene(t, "configmaps")
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip("needs /dev/full")
	}
	defer func() { require.NoError(t, full.Close()) }()
	s.outputs = harness.Outputs{Audit: full}
	due := s.configMap("due", expired)
	s.start()
	assert.Contains(t, s.awaitLog("cannot write the audit trail").Msg, "no space left")
	s.awaitHealth(http.StatusServiceUnavailable)
	require.NoError(t, s.lapse.Stop())
	s.requirePresent(due)
}

func TestADeletionWhoseLineMeetsAClosedPipeIsInTheLog(t *testing.T) {
	s := parallelScene(t, "configmaps")
	from, to := s.fullPipe()
	require.NoError(t, from.Close())
	s.outputs = harness.Outputs{Audit: to}
	s.start()
	s.configMap("last", expired)
	s.awaitLog("cannot write the audit trail")
	assert.Equal(t, []string{"last"}, s.strandedDeletions())
}

func TestSIGTERMEndsALapseWhoseOutputsAreNotRead(t *testing.T) {
	s := parallelScene(t, "configmaps")
	_, to := s.fullPipe()
	s.outputs = harness.Outputs{Audit: to, Log: to}
	due := s.configMap("due", expired)
	s.launch()
	s.awaitGone(due)
	require.NoError(t, s.lapse.Stop())
}

func TestNamespacesThatAreArchivedSlowlyHoldUpNoOtherObject(t *testing.T) {
	s := parallelScene(t, "configmaps", "namespaces")
	var namespaces []object
	for range 30 {
		namespaces = append(namespaces, s.otherNamespace(expired))
	}
	ofContents := func(r request) bool {
		return sent(http.MethodGet, "/configmaps")(r) && strings.Contains(r.path, "/namespaces/other-") && !strings.Contains(r.accept, "Metadata")
	}
	release := s.throughProxy().holdUp(ofContents)
	s.start("--archive="+s.folderStore().location, "--workers=4")
	held := s.awaitRequests(8, ofContents)
	s.requireDeleted(s.configMap("elsewhere", expired))
	assert.Len(t, s.proxy.seen(ofContents), 8)
	assert.False(t, slices.ContainsFunc(held, func(r request) bool { return r.ctx.Err() != nil }), "they are all still under way")
	s.requirePresent(namespaces...)
	release()
	s.requireDeleteAccepted(namespaces...)
}

func TestWhatAKillLeavesInTheArchiveIsRemoved(t *testing.T) {
	s := parallelScene(t, "configmaps", "namespaces")
	namespace, folder := s.otherNamespace(expired), s.folderStore().location
	temporaries := func() []string {
		found, err := filepath.Glob(filepath.Join(folder, "deleted/*/*/*/*.tmp"))
		require.NoError(t, err)
		return found
	}
	release := s.throughProxy().holdUp(func(r request) bool {
		return sent(http.MethodGet, namespace.GetName()+"/configmaps")(r) && !strings.Contains(r.accept, "Metadata")
	})
	s.start("--archive=" + folder)
	s.until("the entry is begun", func() bool { return len(temporaries()) == 1 })
	s.lapse.Kill()
	release()
	beside := func(name string, age time.Duration) string {
		path := filepath.Join(filepath.Dir(temporaries()[0]), name)
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
		return path
	}
	beside("old@uid.json.1a.tmp", time.Hour)
	kept := []string{beside("anothers@uid.json.1a.tmp", 0), beside("not-lapses.tmp", time.Hour)}

	s.start("--archive=" + folder)
	s.requireDeleteAccepted(namespace)
	s.awaitLog("removed abandoned")
	assert.Equal(t, kept, temporaries())
}
