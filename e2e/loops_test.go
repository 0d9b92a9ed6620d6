package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

func TestLapseBacksOffFromWhatAGitOpsToolKeepsRecreating(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.start("--loop-rounds=3")
	for range 3 {
		s.requireDeleted(s.configMap("synced", ttl("2020-01-01")))
	}
	o := s.configMap("synced", ttl("2020-01-01"))
	assert.Contains(t, s.requireKept(o, "RecreationLoop").Detail, "this name")
	s.awaitEvent(o, "RecreationLoop")
	s.requireDeleted(s.configMap("other", ttl("2020-01-01")))
	s.requireDeleted(o) // it is only put off
	s.requireKept(s.configMap("synced", ttl("2020-01-01")), "RecreationLoop")
	assert.Len(t, s.complaints(), 1)
}

func TestLapseBacksOffFromThePodsThatAReplicaSetKeepsRecreating(t *testing.T) {
	s := parallelScene(t, "pods")
	s.start()
	s.removeAtEnd(s.apply(manifest("apps/v1", "ReplicaSet", "eager",
		"spec: {replicas: 2, selector: {matchLabels: {app: eager}}, template: {metadata: {labels: {app: eager, cleanup.kyverno.io/ttl: '0'}}, spec: {"+containers+"}}}")))
	kept := s.awaitLine("a loop", func(line harness.Line) bool { return line.Reason == "RecreationLoop" && line.Outcome == "kept" })
	assert.Contains(t, kept.Detail, "this owner")
	s.requireDeleted(s.pod("alone", ttl("3s")))
	deleted := slices.DeleteFunc(s.lapse.Audit(), func(line harness.Line) bool {
		return line.Outcome != "deleted" || !strings.HasPrefix(line.Name, "eager")
	})
	assert.Less(t, len(deleted), 30)
}

func TestManyOldObjectsOfOneOwnerAreNoLoop(t *testing.T) {
	s := parallelScene(t, "configmaps")
	owner := s.secret("owner")
	var owned []object
	for i := range 20 {
		owned = append(owned, s.configMap(numbered(i), ownedBy(owner), expired))
	}
	s.until("they are over a second old", func() bool { return time.Since(owned[len(owned)-1].GetCreationTimestamp().Time) > time.Second })
	s.start("--loop-rounds=2", "--workers=1")
	s.requireDeleted(owned...)
	require.Len(t, s.lapse.Audit(), len(owned))
}
