package engine

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

func recordOf(release string, revision int) string {
	return fmt.Sprintf("Secret ci/sh.helm.release.v1.%s.v%d", release, revision)
}

// deploy makes a revision whose members are the ConfigMaps NAME-a and NAME-b, and those that are written as in "v1 Pod name".
func (r *rig) deploy(release string, revision int, patch string, more ...string) {
	var manifest strings.Builder
	for _, member := range append(more, "v1 ConfigMap "+release+"-a", "v1 ConfigMap "+release+"-b") {
		words := strings.Fields(member)
		fmt.Fprintf(&manifest, "---\n{apiVersion: %s, kind: %s, metadata: {name: %s}}\n", words[0], words[1], words[2])
		if words[1] != "Unserved" {
			r.api.Apply(words[1]+" ci/"+words[2], fakeapi.Label("app.kubernetes.io/managed-by", "Helm"),
				"metadata: {annotations: {meta.helm.sh/release-namespace: ci, meta.helm.sh/release-name: "+release+"}}")
		}
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	require.NoError(r, json.NewEncoder(writer).Encode(map[string]any{"name": release, "namespace": "ci", "version": revision, "manifest": manifest.String()}))
	require.NoError(r, writer.Close())
	r.api.Apply(recordOf(release, revision), fmt.Sprintf("metadata: {labels: {owner: helm, name: %s, version: '%d', status: deployed}}, data: {release: %q}",
		release, revision, base64.StdEncoding.EncodeToString(base64.StdEncoding.AppendEncode(nil, packed.Bytes()))), patch)
}

// membersLeft counts the two ConfigMaps after that long.
func (r *rig) membersLeft(wait time.Duration, release string) (count int) {
	fakeapi.Pass(wait)
	for _, suffix := range []string{"-a", "-b"} {
		if r.api.Get("ConfigMap ci/"+release+suffix) != nil {
			count++
		}
	}
	return count
}

func keepingReleases(fields string) string {
	return "spec: {match: {resources: [releases.helm.sh]}, " + fields + "}"
}

func TestAReleaseGoesItsTTLAfterItsLastRevisionAndIsNotReadBefore(t *testing.T) {
	withRig(t, func(r *rig) {
		r.takeLead()
		r.deploy("pr", 1, fakeapi.TTL("2h"))
		fakeapi.Pass(90 * time.Minute)
		r.deploy("pr", 2, fakeapi.TTL("2h"))
		fakeapi.Pass(time.Minute)
		lists := r.api.Count(fakeapi.Request{Verb: "list", Resource: "secrets"})
		require.Equal(r, 2, r.membersLeft(119*time.Minute-time.Second, "pr"))
		assert.Equal(r, []int{0, lists}, []int{r.api.Count(fakeapi.Request{Verb: "get", Resource: "secrets"}), r.api.Count(fakeapi.Request{Verb: "list", Resource: "secrets"})})
		assert.Zero(r, r.membersLeft(5*time.Second, "pr"))
		for revision := 1; revision <= 3; revision++ {
			assert.Nil(r, r.api.Get(recordOf("pr", revision)))
		}
	})
}

func TestAPendingReleaseWaitsAnHourAndTakesNoPlaceInItsGroupUntilThen(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply(ownPolicy, keepingReleases("keep: {newest: 1}"))
		r.takeLead()
		r.deploy("old", 1, "")
		fakeapi.Pass(time.Minute)
		r.deploy("stuck", 1, fakeapi.Label("status", "pending-install"))
		r.deploy("history", 1, fakeapi.Label("status", "uninstalled"))
		require.Equal(r, []int{2, 2}, []int{r.membersLeft(59*time.Minute, "old"), r.membersLeft(0, "stuck")})
		assert.Equal(r, []int{0, 2}, []int{r.membersLeft(2*time.Minute, "old"), r.membersLeft(0, "stuck")})

		r.api.Remove(ownPolicy)
		r.deploy("stuck", 2, "metadata: {labels: {status: pending-upgrade, cleanup.kyverno.io/ttl: 1m}}")
		require.Equal(r, 2, r.membersLeft(59*time.Minute, "stuck"))
		assert.Zero(r, r.membersLeft(2*time.Minute, "stuck"))
	})
}

func TestARevisionThatTheWatchHasNotBroughtKeepsTheRelease(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"an upgrade":   func(r *rig) { r.deploy("pr", 2, fakeapi.TTL("1h")) },
		"a longer TTL": func(r *rig) { r.api.Apply(recordOf("pr", 1), fakeapi.TTL("1h")) },
	} {
		withRig(t, func(r *rig) {
			r.takeLead()
			r.deploy("pr", 1, fakeapi.TTL("1m"))
			fakeapi.Pass(59 * time.Second)
			r.api.Stall("secrets")
			change(r)
			assert.Equal(r, 2, r.membersLeft(5*time.Minute, "pr"), name)
			assert.Zero(r, r.api.Count(fakeapi.Request{Verb: "delete"}), name)
		})
	}
}

func TestTheRevisionBelowOneThatIsDeletedCountsFromThen(t *testing.T) {
	withRig(t, func(r *rig) {
		r.takeLead()
		r.deploy("pr", 1, fakeapi.TTL("1h"))
		fakeapi.Pass(50 * time.Minute)
		r.deploy("pr", 2, fakeapi.TTL("1h"))
		fakeapi.Pass(50 * time.Minute)
		r.api.Remove(recordOf("pr", 2))
		require.Equal(r, 2, r.membersLeft(59*time.Minute, "pr"))
		assert.Zero(r, r.membersLeft(2*time.Minute, "pr"))
	})
}

func TestWhatCannotBeReadOfAReleaseKeepsAllOfIt(t *testing.T) {
	for name, begin := range map[string]func(*rig) (end func()){
		"a member": func(r *rig) func() {
			return r.api.Fail(fakeapi.Request{Verb: "get", Name: "pr-b"}, http.StatusInternalServerError)
		},
		"the next revision": func(r *rig) func() {
			return r.api.Fail(fakeapi.Request{Verb: "get", Name: "sh.helm.release.v1.pr.v2"}, http.StatusInternalServerError)
		},
		"the lock's answer": func(r *rig) func() {
			return r.api.Fail(fakeapi.Request{Verb: "create", Resource: "secrets"}, http.StatusInternalServerError)
		},
		"the users of a claim": func(r *rig) func() {
			return r.api.Fail(fakeapi.Request{Verb: "list", Resource: "pods", Namespace: "ci"}, http.StatusInternalServerError)
		},
		"a kind whose CRD exists": func(r *rig) func() {
			r.api.Apply("CustomResourceDefinition unserveds.example.com", "spec: {versions: [{served: true}]}, status: {conditions: [{type: Established, status: 'True'}]}")
			r.api.Deny("widgets.example.com", decide.AllVerbs) // so that no other guard waits for that group
			return func() { r.api.Remove("CustomResourceDefinition unserveds.example.com") }
		},
	} {
		withRig(t, func(r *rig) {
			r.takeLead()
			r.deploy("pr", 1, fakeapi.TTL("5m"), "v1 PersistentVolumeClaim data", "example.com/v1 Unserved lost")
			end := begin(r)
			require.Equal(r, 2, r.membersLeft(10*time.Minute, "pr"), name)
			require.NotNil(r, r.api.Get("PersistentVolumeClaim ci/data"), name)
			end()
			assert.Zero(r, r.membersLeft(2*time.Minute, "pr"), name)
		})
	}
}

func TestOnlyAnothersWorkloadKeepsAReleaseByItsClaim(t *testing.T) {
	const mounting = "volumes: [{name: a, persistentVolumeClaim: {claimName: data}}]"
	withRig(t, func(r *rig) {
		r.takeLead()
		r.deploy("pr", 1, fakeapi.TTL("1m"), "v1 PersistentVolumeClaim data", "apps/v1 Deployment web")
		r.api.Apply("Deployment ci/web", "spec: {template: {spec: {"+mounting+"}}}")
		r.api.Apply("ReplicaSet ci/web", r.api.OwnedBy("Deployment ci/web"))
		r.api.Apply("Pod ci/web", "spec: {"+mounting+"}", r.api.OwnedBy("ReplicaSet ci/web"))
		r.api.Apply("Job ci/backup")
		r.api.Apply("Pod ci/backup", "spec: {"+mounting+"}", r.api.OwnedBy("Job ci/backup"))
		require.Equal(r, 2, r.membersLeft(10*time.Minute, "pr"))
		assert.Contains(r, r.output.String(), "pods ci/backup mounts it")
		r.api.Remove("Pod ci/backup")
		assert.Zero(r, r.membersLeft(5*time.Second, "pr"))
	})
}

func TestAMemberThatChangesAsItIsDeletedIsJudgedAgain(t *testing.T) {
	for patch, left := range map[string]int{fakeapi.Label("busy", "yes"): 0, fakeapi.Protect("true"): 1, fakeapi.Label("app.kubernetes.io/managed-by", "me"): 1} {
		withRig(t, func(r *rig) {
			r.takeLead()
			r.deploy("pr", 1, fakeapi.TTL("1m"))
			for r.api.Get("ConfigMap ci/pr-a") != nil {
				fakeapi.Pass(100 * time.Millisecond)
			}
			r.api.Apply("ConfigMap ci/pr-b", patch)
			assert.Equal(r, left, r.membersLeft(5*time.Second, "pr"), patch)
			assert.Nil(r, r.api.Get(recordOf("pr", 2)), "the lock")
			assert.Equal(r, strings.Contains(patch, "protect"), r.api.Get(recordOf("pr", 1)) != nil)
		})
	}
}

func TestNoPolicyOfKyvernosReachesARelease(t *testing.T) {
	withRig(t, func(r *rig) {
		r.deploy("pr", 1, "")
		for i, kind := range []string{"*", "Release", "helm.sh/v1/Release", "Secret"} {
			r.api.Apply(fmt.Sprint("CleanupPolicy ci/theirs", i), fmt.Sprintf("spec: {schedule: '@every 1m', match: {any: [{resources: {kinds: [%q], names: [pr, 'sh.*']}}]}}", kind))
		}
		r.takeLead()
		assert.Equal(r, 2, r.membersLeft(5*time.Minute, "pr"))
		assert.Zero(r, r.api.Count(fakeapi.Request{Verb: "delete"}))
	})
}

func TestReleasesThatAreUpgradedAtRandomAreWholeOrGoneWhateverIsKilled(t *testing.T) {
	withRig(t, func(r *rig) {
		random, revisions, deployed := rand.New(rand.NewPCG(17, 1)), map[string]int{}, map[string]time.Time{}
		r.takeLead()
		for range 400 {
			name := fmt.Sprint("pr", random.IntN(4))
			switch installed := r.api.Get(recordOf(name, revisions[name])) != nil; {
			case random.IntN(12) == 0:
				r.kill()
				r = r.another()
				r.takeLead()
			case r.api.Get(recordOf(name, revisions[name]+1)) != nil: // Helm refuses
			case random.IntN(3) == 0:
				if revisions[name]++; !installed {
					require.Zero(r, r.membersLeft(0, name), "its records went first")
					revisions[name] = 1
				}
				r.deploy(name, revisions[name], fakeapi.TTL("6s"))
				deployed[name] = time.Now().Truncate(time.Second)
			}
			fakeapi.Pass(time.Duration(random.IntN(1000)) * time.Millisecond)
			for name, at := range deployed {
				require.True(r, time.Since(at) >= 6*time.Second || r.membersLeft(0, name) == 2, name)
			}
		}
		for name := range deployed {
			assert.Zero(r, r.membersLeft(time.Minute, name))
			assert.Nil(r, r.api.Get(recordOf(name, revisions[name])))
		}
		assert.Greater(r, strings.Count(r.output.String(), `"outcome":"deleted","resource":"releases.helm.sh"`), 10)
	})
}
