package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kube-lapse/lapse/decide"
)

// departures notes when each ConfigMap is deleted, and when each Namespace begins to be.
type departures struct {
	mu sync.Mutex
	at map[string]time.Time // by UID
}

func (s *scene) watchDepartures() *departures {
	d := &departures{at: map[string]time.Time{}}
	configMaps, err := cluster.Clientset.CoreV1().ConfigMaps("").Watch(s.Context(), metav1.ListOptions{})
	require.NoError(s, err)
	namespaces, err := cluster.Clientset.CoreV1().Namespaces().Watch(s.Context(), metav1.ListOptions{})
	require.NoError(s, err)
	for _, events := range []watch.Interface{configMaps, namespaces} {
		go func() {
			for event := range events.ResultChan() {
				if o, ok := event.Object.(metav1.Object); ok && (event.Type == watch.Deleted || o.GetDeletionTimestamp() != nil) {
					d.mu.Lock()
					d.at[string(o.GetUID())] = decide.Earliest(d.at[string(o.GetUID())], time.Now())
					d.mu.Unlock()
				}
			}
		}()
	}
	return d
}

// of counts an object as gone with its Namespace, whose controller takes a few seconds more.
func (d *departures) of(o, namespace object) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return decide.Earliest(d.at[string(o.GetUID())], d.at[string(namespace.GetUID())])
}

// randomTeam is a Namespace with ConfigMaps that own one another. Each time that is given is a multiple of three seconds
// after start, so that no two deletions race.
type randomTeam struct {
	namespace object
	developer terminal
	objects   []object
}

type randomTimes struct {
	*rand.Rand
	start time.Time
}

func (r randomTimes) next() time.Time { return r.start.Add(time.Duration(3*r.IntN(7)) * time.Second) }

// metadata gives an object some of a label, a policy's class, a renewal, a protection and a propagation.
func (r randomTimes) metadata(rarely int) []string {
	var labels, annotations []string
	one := func(in int) bool { return r.IntN(in) == 0 }
	switch r.IntN(5) {
	case 0:
		labels = append(labels, decide.TTLLabel+": "+instant(r.next()))
	case 1:
		labels = append(labels, decide.TTLLabel+": 1s")
	}
	if one(2) {
		labels = append(labels, "class: "+[]string{"cluster", "own", "capped"}[r.IntN(3)])
	}
	annotations = append(annotations, decide.RenewedAtAnnotation+": "+r.next().Add(-time.Second).UTC().Format(time.RFC3339))
	if one(rarely) {
		if labels = append(labels, decide.ProtectLabel+`: "true"`); !one(5) {
			annotations = append(annotations, decide.ProtectUntilAnnotation+": "+r.next().UTC().Format(time.RFC3339))
		}
	}
	if one(8) {
		annotations = append(annotations, decide.PropagationAnnotation+": Orphan")
	}
	return []string{"labels: {" + strings.Join(labels, ", ") + "}", "annotations: {" + strings.Join(annotations, ", ") + "}"}
}

func (r helmRelease) fillAtRandom(team *randomTeam, random randomTimes) {
	r.apply(manifest(policyVersion, "ExpiryPolicy", "own", spec(expiryOf("own"), "expire: {after: 1s}", `allowedOwners: [ConfigMap]`), in(team.namespace)))
	for i := range 12 {
		metadata, owners := append(random.metadata(8), in(team.namespace)), map[object]bool{}
		var references []string
		for range min(i, random.IntN(3)) {
			if owner := team.objects[random.IntN(i)]; !owners[owner] {
				owners[owner], references = true, append(references, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, name: %s, uid: %q}", owner.GetName(), owner.GetUID()))
			}
		}
		team.objects = append(team.objects, r.configMap(fmt.Sprint("c", i), append(metadata, "ownerReferences: ["+strings.Join(references, ", ")+"]")...))
	}
	r.patch(team.namespace, random.metadata(6)...)
	if random.IntN(2) == 0 {
		r.apply(manifest(policyVersion, "NamespaceRenewal", "namespace", "spec: {renewedAt: "+random.next().Add(-time.Second).UTC().Format(time.RFC3339)+"}", in(team.namespace)))
	}
}

func TestTheDeadlineThatADeveloperIsToldIsAnAdministratorsAndComesTrue(t *testing.T) {
	r := newHelmRelease(t)
	r.startShared(sharedPresets)
	const both = "match: {resources: [configmaps, namespaces], selector: {matchLabels: {class: %s}}}"
	r.awaitReason(r.clusterPolicy("cluster", fmt.Sprintf(both, "cluster"), "expire: {after: 1s}"), "Active")
	r.awaitReason(r.clusterPolicy("capped", fmt.Sprintf(both, "capped"), "expire: {after: 1s, max: 1h}", "allowedOwners: [ConfigMap]"), "Active")
	teams := make([]randomTeam, 6)
	for i := range teams {
		teams[i].namespace, teams[i].developer = r.team(fmt.Sprint("team-", i))
	}
	gone, random := r.watchDepartures(), randomTimes{rand.New(rand.NewPCG(18, 1)), time.Now().Add(40 * time.Second).Truncate(time.Second)}
	for i := range teams {
		r.fillAtRandom(&teams[i], random)
	}

	told, along := map[string]verdict{}, 0
	for _, team := range teams {
		command := "lapse plan --along -o json -n " + team.namespace.GetName()
		planned, administrators := decode[plan](team.developer, command), decode[plan](r.user, command)
		require.NotContains(t, fmt.Sprint(planned.Notes), "no answer")
		deadlines := func(p plan) map[string]time.Time {
			found := map[string]time.Time{}
			for _, item := range p.Items {
				if item.Deletes && (item.Resource == "configmaps" || item.Resource == "namespaces") {
					found[item.UID], told[item.UID] = item.Deadline, item
				}
			}
			return found
		}
		assert.Equal(t, deadlines(administrators), deadlines(planned))
		last := team.objects[len(team.objects)-1]
		if explained := explain(team.developer, "cm/"+last.GetName()); assert.Equal(t, told[string(last.GetUID())].Deletes, explained.Deletes) && explained.Deletes {
			assert.Equal(t, told[string(last.GetUID())].Deadline, explained.Deadline)
		}
	}
	require.True(t, time.Now().Before(random.start), "the machine is too slow for this test")

	r.until("all that is to go has gone", func() bool {
		for _, team := range teams {
			for _, o := range append(team.objects, team.namespace) {
				if told[string(o.GetUID())].Deletes && gone.of(o, team.namespace).IsZero() {
					return time.Since(random.start) > 40*time.Second
				}
			}
		}
		return time.Since(random.start) > 21*time.Second
	})
	stay := 0
	for _, team := range teams {
		for _, o := range append(team.objects, team.namespace) {
			about, went, promise := o.GetNamespace()+"/"+o.GetName(), gone.of(o, team.namespace), told[string(o.GetUID())]
			if !promise.Deletes {
				assert.Zero(t, went, about)
				stay++
			} else if assert.False(t, went.Before(promise.Deadline), "%s went at %s: %+v", about, went, promise) && promise.With.Name != "" {
				along++
			}
			// The first deletion that reaches it is the one that was named.
			for _, line := range r.auditOf(o) {
				if line.Outcome == "deleted" && promise.With.Name == "" {
					assert.True(t, line.Deadline.Equal(promise.Deadline), about)
				}
			}
			if promise.Deletes {
				assert.WithinDuration(t, promise.Deadline, went, 10*time.Second, about)
			}
		}
	}
	t.Log(len(told), "go,", along, "of them with another, and", stay, "stay")
	assert.Greater(t, min(along, stay, len(told)-along), 5)
}
