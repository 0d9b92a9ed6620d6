package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

// benchScene gives lapse the most to start: every resource, in the whole cluster.
func benchScene(b *testing.B) *scene {
	b.Helper()
	s := newScene(b, "*.*")
	s.scope = nil
	return s
}

func reportSpread(b *testing.B, unit string, samples []float64) {
	b.Helper()
	slices.Sort(samples)
	b.ReportMetric(0, "ns/op") // it would count the set-up of each round
	b.ReportMetric(samples[len(samples)/2], "median-"+unit)
	b.ReportMetric(samples[len(samples)-1], "max-"+unit)
}

// coldStarts reports the time from starting the process to its first deletion, and its peak memory once it tracks all.
func coldStarts(b *testing.B, s *scene, awaitTracked func(*scene)) {
	b.Helper()
	var seconds, megabytes []float64
	for b.Loop() {
		o := s.configMap("overdue", expired)
		began := time.Now()
		s.launch()
		seconds = append(seconds, s.awaitAudit(o, "deleted", "Expired").Time.Sub(began).Seconds())
		awaitTracked(s)
		s.passTime(3)
		process, err := procfs.NewProc(s.lapse.PID())
		require.NoError(b, err)
		status, err := process.NewStatus()
		require.NoError(b, err)
		megabytes = append(megabytes, float64(status.VmHWM)/1e6)
		require.NoError(b, s.lapse.Stop())
	}
	reportSpread(b, "s-to-first-delete", seconds)
	reportSpread(b, "peak-MB", megabytes)
}

func BenchmarkStartOnAnEmptyCluster(b *testing.B) { coldStarts(b, benchScene(b), func(*scene) {}) }

// BenchmarkLoneExpiry reports the lateness of objects that fall due a second apart. The rules take turns in one process.
func BenchmarkLoneExpiry(b *testing.B) {
	s := benchScene(b).withPolicies(v1alpha1.ExpiryPolicies)
	s.start()
	const byField = `expire: {at: "timestamp(object.data.until)"}`
	s.awaitReason(s.removeAtEnd(s.policy("plain", `match: {resources: [cm], names: ["policy-*"]}`, byField)), "Active")
	s.awaitReason(s.removeAtEnd(s.policy("limited", `match: {resources: [cm], names: ["breaker-*"]}`, byField, "limits: {maxDeletes: 1000}")), "Active")
	rules, millis := []string{"label", "policy", "breaker"}, map[string][]float64{}
	for b.Loop() {
		var objects []object
		for i, start := 0, time.Now(); i < 5*len(rules); i++ {
			rule, at := rules[i%len(rules)], start.Add(time.Duration(i+2)*time.Second).UTC()
			if rule == "label" {
				objects = append(objects, s.configMap(unique(rule), ttl(instant(at))))
			} else {
				objects = append(objects, s.withData(unique(rule), fmt.Sprintf("until: %q", at.Format(time.RFC3339))))
			}
		}
		for i, o := range objects {
			rule := rules[i%len(rules)]
			millis[rule] = append(millis[rule], s.awaitAudit(o, "deleted", "Expired").Lateness*1000)
		}
	}
	for rule, samples := range millis {
		reportSpread(b, "ms-late-"+rule, samples)
	}
}

// BenchmarkStartOnManyObjects leaves its objects behind, so it comes last.
func BenchmarkStartOnManyObjects(b *testing.B) {
	const count = 100_000
	s, filler := benchScene(b), strings.Repeat("x", 512)
	s.configMaps(count, func(configMap *corev1.ConfigMap) {
		configMap.Labels = map[string]string{decide.TTLLabel: "1000h", "app": "ci", "build": configMap.Name}
		configMap.Annotations, configMap.Data = map[string]string{"note": filler}, map[string]string{"data": filler}
	})
	run := func(name string, awaitTracked func(*scene), environment ...string) {
		b.Run(name, func(b *testing.B) {
			round := *s
			round.TB, round.environment = b, environment
			coldStarts(b, &round, awaitTracked)
		})
	}
	labelled := func(s *scene) { s.awaitMetric(count, "lapse_objects_tracked") }
	run("streaming", labelled)
	run("paged", labelled, "KUBE_FEATURE_WatchListClient=false")
	bodies := s.withPolicies(v1alpha1.ExpiryPolicies).policy("bodies", "match: {resources: [cm], selector: {matchLabels: {app: ci}}}", condition("has(object.data)"), "expire: {after: 999h}")
	matched := func(s *scene) { s.awaitMetric(count, "lapse_policy_objects", `state="matched"`) }
	run("also-matched-by-body", matched)
	s.remove(bodies)

	// These evaluate every body and delete nothing. The scan is a catch-up run at each start, as a dry run stores no time.
	s.withKyverno().mayRun(cleanupVersion, "clustercleanuppolicies")
	for _, policy := range []struct{ name, condition string }{
		{"kyverno-watched", `{key: "{{ target.data.data }}", operator: Equals, value: gone}`},
		{"kyverno-scanning", `{key: "{{ target.data.data }}-{{ time_now_utc() }}", operator: Equals, value: gone}`},
	} {
		applied := s.missedItsTick(s.apply(manifest(cleanupVersion, "ClusterCleanupPolicy", policy.name,
			spec(nightly(), "match: {any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {app: ci}}}}]}", all(policy.condition)),
			annotation(decide.DryRunAnnotation, "true"))))
		run(policy.name, matched)
		s.remove(applied)
	}
}
