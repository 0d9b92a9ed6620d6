package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

func keepingJobs(fields string) string { return "spec: {match: {resources: [jobs]}, " + fields + "}" }

func ended(condition string) string {
	return fmt.Sprintf("status: {conditions: [{type: %s, status: 'True', lastTransitionTime: %q}]}", condition, time.Now().Format(time.RFC3339))
}

// runs makes a finished Job for each name, a second apart.
func (r *rig) runs(patch string, names ...string) {
	for _, name := range names {
		r.api.Apply("Job ci/"+name, ended("Complete"), patch)
		fakeapi.Pass(time.Second)
	}
}

func (r *rig) jobsLeft(wait time.Duration, names ...string) []string {
	fakeapi.Pass(wait)
	return slices.DeleteFunc(names, func(name string) bool { return r.api.Get("Job ci/"+name) == nil })
}

func TestTheNewestOfEachGroupStayAndTheOthersGoAtOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("Job ci/running", fakeapi.Label("pipeline", "a"))
		r.runs("", "ungrouped")
		r.runs(fakeapi.Label("pipeline", "a"), "a3", "a2", "a1")
		r.runs(fakeapi.Label("pipeline", "b"), "b1", "b2")
		r.api.Apply("Job ci/pinned", ended("Complete"), fakeapi.Label("pipeline", "b"), fakeapi.Protect("true"))
		r.api.Apply("Job ci/newest", fakeapi.Label("pipeline", "a"))
		r.api.Apply(ownPolicy, keepingJobs("keep: {newest: 2, groupBy: {labels: [pipeline]}}"))
		r.takeLead()
		all := []string{"running", "ungrouped", "a3", "a2", "a1", "b1", "b2", "pinned", "newest"}
		require.Equal(r, []string{"running", "ungrouped", "a2", "a1", "b1", "b2", "pinned", "newest"}, r.jobsLeft(time.Minute, slices.Clone(all)...))

		r.api.Apply("Job ci/newest", ended("Failed"))
		r.api.Apply("Job ci/pinned", fakeapi.Protect(""))
		assert.Equal(r, []string{"running", "ungrouped", "a1", "b2", "pinned", "newest"}, r.jobsLeft(2*time.Second, all...))
	})
}

func TestRunsOfOneSecondAreOrderedByName(t *testing.T) {
	withRig(t, func(r *rig) {
		names := []string{"run-9", "run-10", "run-11", "run-8"}
		for _, name := range names {
			r.api.Apply("Job ci/"+name, ended("Complete"))
		}
		r.api.Apply(ownPolicy, keepingJobs("keep: {newest: 2}"))
		r.takeLead()
		assert.Equal(r, []string{"run-10", "run-11"}, r.jobsLeft(time.Minute, names...))
	})
}

func TestADisplacedRunWaitsForItsExpiryAndIsRetainedAgainIfANewerOneStopsCounting(t *testing.T) {
	for name, stop := range map[string]func(*rig){
		"deleted":     func(r *rig) { r.api.Remove("Job ci/new") },
		"retried":     func(r *rig) { r.api.Apply("Job ci/new", "status: null") },
		"terminating": func(r *rig) { r.api.Apply("Job ci/new", "metadata: {deletionTimestamp: '2000-01-01T00:00:00Z'}") },
	} {
		for _, delivered := range []bool{true, false} {
			withRig(t, func(r *rig) {
				r.runs("", "oldest")
				fakeapi.Pass(time.Minute)
				r.runs("", "old", "new")
				r.api.Apply(ownPolicy, keepingJobs("keep: {newest: 1}, expire: {after: 2m, from: Finished}"))
				r.takeLead()
				r.requireGoesIn("Job ci/oldest", 57*time.Second, time.Second)
				if fakeapi.Pass(58 * time.Second); !delivered {
					r.api.Mute("jobs.batch")
				}
				stop(r)
				fakeapi.Pass(time.Minute)
				r.api.Mute("")
				assert.Equal(r, []string{"old"}, r.jobsLeft(5*time.Minute, "old"), name, delivered)
			})
		}
	}
}

func TestARunThatIsDisplacedBetweenTicksWaitsForTheNext(t *testing.T) {
	withRig(t, func(r *rig) {
		r.runs("", "old")
		r.api.Apply(ownPolicy, keepingJobs("keep: {newest: 1}, schedule: '@every 2m'"))
		r.takeLead()
		fakeapi.Pass(179 * time.Second)
		r.api.Apply("Job ci/new", ended("Complete"))
		r.requireGoesIn("Job ci/old", time.Minute, time.Second)
	})
}

func TestABreakerCountsTheDisplacedRunsAndNoOthers(t *testing.T) {
	for limit, left := range map[int][]string{1: {"a", "b", "c", "d", "e"}, 2: {"c", "d", "e"}} {
		withRig(t, func(r *rig) {
			r.runs("", "a", "b", "c", "d", "e")
			r.api.Apply(ownPolicy, keepingJobs(fmt.Sprintf("keep: {newest: 3}, limits: {maxDeletes: %d}", limit)))
			r.takeLead()
			assert.Equal(r, left, r.jobsLeft(time.Minute, "a", "b", "c", "d", "e"))
		})
	}
}

func TestWhatIsInUseTakesNoPlaceAmongTheNewestUnused(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, name := range []string{"ConfigMap ci/first", "ConfigMap ci/second", settings} {
			r.api.Apply(name)
			fakeapi.Pass(time.Second)
		}
		r.api.Apply(userPod, mounting)
		r.api.Apply(ownPolicy, unusedFor("1m"), "spec: {keep: {newest: 1}}")
		r.takeLead()
		r.requireGoesIn("ConfigMap ci/first", time.Minute, 2*time.Second)
		r.requireStays("ConfigMap ci/second", time.Minute)
		r.api.Remove(userPod)
		r.requireStays(settings, 5*time.Minute)
		assert.Nil(r, r.api.Get("ConfigMap ci/second"))
	})
}

func TestARunThatIsMovedToAFullGroupWaitsForTheNextTick(t *testing.T) {
	withRig(t, func(r *rig) {
		r.runs(fakeapi.Label("pipeline", "a"), "old")
		r.runs(fakeapi.Label("pipeline", "b"), "new")
		r.api.Apply(ownPolicy, keepingJobs("keep: {newest: 1, groupBy: {labels: [pipeline]}}, schedule: '@every 2m'"))
		r.takeLead()
		fakeapi.Pass(178 * time.Second)
		r.api.Apply("Job ci/old", fakeapi.Label("pipeline", "b"))
		r.requireGoesIn("Job ci/old", time.Minute, time.Second)
	})
}

func TestACustomObjectWithNoStatusCountsOnlyWhereNoneOfItsKindHasOne(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("Widget ci/done", ended("Succeeded"))
		r.api.Apply("ClusterExpiryPolicy newest", "spec: {match: {resources: [widgets.example.com], namespaces: [ci, plain]}, keep: {newest: 1}}")
		r.api.Apply("Namespace plain")
		r.takeLead()
		fakeapi.Pass(time.Minute)
		all := []string{"Widget ci/done", "Widget ci/queued-1", "Widget ci/queued-2", "Widget plain/data-1", "Widget plain/data-2"}
		for _, widget := range all[1:] {
			r.api.Apply(widget)
		}
		fakeapi.Pass(time.Minute)
		assert.Equal(r, []string{"Widget plain/data-1"}, slices.DeleteFunc(all, func(widget string) bool { return r.api.Get(widget) != nil }))
	})
}
