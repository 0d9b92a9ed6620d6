package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

func TestALabelledObjectGoesAtItsDeadlineWithOneWrite(t *testing.T) {
	s := parallelScene(t, "configmaps")
	proxy := s.throughProxy()
	s.start()
	unlabelled, distant := s.configMap("unlabelled"), s.configMap("distant", ttl("9999-12-31"))
	o := s.configMap("short-lived", ttl("2s"))
	s.requireDeleted(o)
	s.requirePresent(unlabelled, distant)

	deadline := o.GetCreationTimestamp().Add(2 * time.Second)
	require.Len(t, s.lapse.Audit(), 1)
	line := s.lapse.Audit()[0]
	assert.Equal(t, []string{"configmaps", s.namespace, "short-lived", "ttl-label", "2s"}, []string{line.Resource, line.Namespace, line.Name, line.Rule, line.TTL})
	assert.True(t, deadline.Equal(line.Deadline))

	writes := proxy.seen(func(r request) bool { return strings.Contains(r.path, s.namespace) })
	require.Len(t, writes, 1)
	assert.False(t, writes[0].at.Before(deadline), "sent early")
	options := s.deleteOptions(writes[0])
	assert.Equal(t, &metav1.Preconditions{UID: new(o.GetUID()), ResourceVersion: new(o.GetResourceVersion())}, options.Preconditions)
	assert.Equal(t, new(metav1.DeletePropagationBackground), options.PropagationPolicy)
	for _, read := range proxy.seen(readsOf("configmaps")) {
		if read.query.Get("labelSelector") == "app.kubernetes.io/name=lapse" {
			continue // the search for an install
		}
		assert.True(t, read.verb == "WATCH" || !streamsLists(t), read.verb)
		assert.True(t, strings.HasPrefix(read.accept, "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata"), read.accept)
		assert.Contains(t, []string{decide.TTLLabel, decide.ProtectLabel}, read.query.Get("labelSelector"))
	}
	assert.Empty(t, s.complaints())
}

func TestObjectsOverdueAtTheStartAllGoWithinTheRateLimit(t *testing.T) {
	const count, rate, burst = 60, 20, 10
	s := parallelScene(t, "configmaps")
	proxy := s.throughProxy()
	s.configMaps(count-1, withTTL("0"))
	s.yesterdaysConfigMap("old", ttl("2h")) // its label is not new, so it gets no grace
	began := time.Now()
	s.start(fmt.Sprint("--delete-rate=", rate), fmt.Sprint("--delete-burst=", burst), "--relabel-grace=1h")
	s.awaitMetric(count, "lapse_objects_deleted_total")

	assert.Empty(t, s.configMapsLeft())
	deletes := proxy.seen(sent(http.MethodDelete, ""))
	require.Len(t, deletes, count)
	for i, r := range deletes {
		assert.LessOrEqual(t, float64(i+1), burst+rate*r.at.Sub(began).Seconds())
	}
	assert.Positive(t, s.metric("lapse_token_wait_seconds_sum"))
}

func TestAnObjectThatChangesWhileItsDeleteIsHeldUpIsJudgedAfresh(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*scene, object) (survivor object, undo string){
		"re-created": func(s *scene, o object) (object, string) {
			s.remove(o)
			return s.configMap(o.GetName(), ttl("1h")), expired
		},
		"protected": func(s *scene, o object) (object, string) {
			s.patch(o, protected)
			return o, unprotected
		},
		"given a longer TTL": func(s *scene, o object) (object, string) {
			s.patch(o, ttl("1h"))
			return o, expired
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "configmaps")
			proxy := s.throughProxy()
			s.start()
			release := proxy.holdUp(sent(http.MethodDelete, "/contested"))
			o := s.configMap("contested", expired)
			s.awaitRequests(1, deleteOf(o))
			survivor, undo := change(s, o)
			release()
			s.passTime(2)
			s.requirePresent(survivor)
			assert.Len(t, proxy.seen(deleteOf(o)), 1)

			s.patch(survivor, undo)
			s.requireDeleted(survivor)
		})
	}
}

func TestAJobTakesItsPodsUnlessItSaysOrphan(t *testing.T) {
	s := parallelScene(t, "jobs.batch")
	s.start()
	job := func(name string, metadata ...string) (job, pod object) {
		job = s.apply(manifest("batch/v1", "Job", name, "spec: {template: {spec: {restartPolicy: Never, "+containers+"}}}", metadata...))
		pod = s.awaitDependent(job, "v1", "Pod")
		s.patch(job, expired)
		return job, pod
	}
	plain, plainPod := job("plain")
	foreground, foregroundPod := job("foreground", annotation(decide.PropagationAnnotation, "FOREGROUND"))
	orphaning, orphan := job("orphaning", annotation(decide.PropagationAnnotation, "orphan"))
	misspelt, _ := job("misspelt", annotation(decide.PropagationAnnotation, "Orfan"))

	s.requireDeleted(plain, foreground, orphaning)
	s.awaitGone(plainPod, foregroundPod)
	s.requirePresent(orphan)
	assert.Contains(t, s.requireKept(misspelt, "Unknown").Detail, `"Orfan"`)
}

func TestAFinalizerCostsOneDeleteAndIsReportedAsStuck(t *testing.T) {
	s := parallelScene(t, "configmaps")
	proxy := s.throughProxy()
	s.start("--stuck-after=2s")
	o := s.configMap("held", expired, "finalizers: [example.com/backup]")
	s.awaitAudit(o, "deleted", "Expired")
	for i := range 5 {
		s.patch(o, annotation("touched", strconv.Itoa(i)))
	}
	assert.Contains(t, s.awaitEvent(o, "Stuck").Message, "example.com/backup")
	s.awaitLine("the stuck line", func(line harness.Line) bool { return line.Outcome == "stuck" && line.Reason == "Terminating" })

	assert.Len(t, s.auditOf(o), 2)
	assert.Len(t, proxy.seen(deleteOf(o)), 1)
	assert.Equal(t, []string{"example.com/backup"}, s.current(o).GetFinalizers())
	for _, name := range []string{"lapse_objects_deleted_total", "lapse_token_wait_seconds_count", "lapse_objects_stuck"} {
		s.awaitMetric(1, name)
	}
	s.patch(o, "finalizers: null")
	s.awaitMetric(0, "lapse_objects_stuck")
}

func TestUpdatesBeforeExpiryDoNotCountAsDeletions(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.start("--relabel-grace=0")
	o := s.configMap("updated", ttl("1h"))
	for i := range 10 {
		s.patch(o, annotation("touched", strconv.Itoa(i)))
	}
	s.configMap("seen-last", ttl("1h"))
	s.awaitMetric(2, "lapse_objects_tracked")
	assert.Zero(t, s.metric("lapse_objects_deleted_total"))

	s.patch(o, ttl("2s"))
	s.requireDeleted(o)
	s.awaitMetric(1, "lapse_objects_tracked")
	assert.InDelta(t, 1, s.metric("lapse_objects_deleted_total"), 0)
}

func TestARenewedChartKeepsItsReplicaSetAndEndpoints(t *testing.T) {
	s := parallelScene(t, "configmaps", "deployments.apps", "replicasets.apps", "services", "endpoints", "endpointslices.discovery.k8s.io")
	const life = "4s"
	deployment, replicaSet, _ := s.deployment("web", decide.TTLLabel+": "+life, ttl(life))
	service := s.apply(manifest("v1", "Service", "web", "spec: {selector: {app: web}, ports: [{port: 80}]}", ttl(life)))
	slice := s.awaitDependent(service, "discovery.k8s.io/v1", "EndpointSlice")
	s.until("the Service has Endpoints", func() bool {
		_, err := cluster.Clientset.CoreV1().Endpoints(s.namespace).Get(t.Context(), "web", metav1.GetOptions{})
		return err == nil
	})
	endpoints := s.apply(manifest("v1", "Endpoints", "web", ""))
	require.Equal(t, life, endpoints.GetLabels()[decide.TTLLabel])
	renew := func(at time.Time) {
		s.patch(deployment, annotation(decide.RenewedAtAnnotation, at.Format(time.RFC3339)))
		s.patch(service, annotation(decide.RenewedAtAnnotation, at.Format(time.RFC3339)))
	}
	renew(time.Now().Add(time.Hour))
	s.start("--relabel-grace=0")
	s.requireKept(endpoints, "Inherited")
	s.requireKept(slice, "Inherited")
	s.passTime(2)
	s.requirePresent(deployment, replicaSet, service, endpoints, slice)

	renewed := time.Now().Truncate(time.Second)
	renew(renewed)
	s.requireDeleted(deployment, service)
	// It is later only if the renewal took so long to arrive that it made the Deployment overdue.
	assert.False(t, s.auditOf(deployment)[0].Deadline.Before(renewed.Add(4*time.Second)))
	s.awaitGone(replicaSet, endpoints, slice)
	assert.InDelta(t, 3, s.metric("lapse_objects_deleted_total"), 0, "the Deployment, the Service and the marker")
}

func TestADateInAPodTemplateDoesNotDeleteTheReplicaSet(t *testing.T) {
	s := parallelScene(t, "replicasets.apps")
	s.start()
	_, replicaSet, _ := s.deployment("web", decide.TTLLabel+`: "2020-01-01"`)
	s.requireKept(replicaSet, "Inherited")
}

func TestADurationPutOnAnOldObjectWarnsAndCanBeTakenBack(t *testing.T) {
	s := parallelScene(t, "configmaps")
	o := s.yesterdaysConfigMap("yesterdays")
	s.start()
	s.patch(o, ttl("2h"))
	s.awaitEvent(o, "RelabelGrace")
	s.patch(o, annotation("touched", "meanwhile"))
	s.passTime(3)
	s.patch(o, unlabelled)
	s.awaitMetric(0, "lapse_heap_depth")
	s.requirePresent(o)
	assert.Len(t, s.complaints(), 1)
}

func TestADurationLeftOnAnOldObjectDeletesItAfterTheGrace(t *testing.T) {
	s := parallelScene(t, "configmaps")
	o := s.yesterdaysConfigMap("yesterdays")
	s.start("--relabel-grace=3s")
	labelled := time.Now()
	s.patch(o, ttl("1s"))
	s.requireDeleted(o)
	assert.False(t, s.auditOf(o)[0].Time.Before(labelled.Add(3*time.Second)))
}

func TestAnObjectThatIsPatchedFiftyTimesASecondGoes(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.start("--relabel-grace=0")
	o := s.configMap("busy", ttl("1h"))
	s.keepBusy(o, time.Second/50)
	s.patch(o, ttl("2s"))
	s.requireDeleted(o)
}

func TestAConflictIsAnsweredByRereadingWhileTheWatchLags(t *testing.T) {
	s := parallelScene(t, "configmaps")
	proxy := s.throughProxy()
	o := s.configMap("touched", expired)
	release := proxy.holdUp(deleteOf(o))
	s.start()
	s.awaitRequests(1, deleteOf(o))
	proxy.mute(sent("WATCH", "/configmaps"))
	s.patch(o, annotation("touched", "once"))
	release()
	s.requireDeleted(o)
	s.awaitMetric(1, "lapse_delete_retries_total")
}

func TestABadTTLGivesOneWarningAndOneEventEvenAcrossARestart(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.start()
	o := s.configMap("ambiguous", ttl("1M"))
	assert.Contains(t, s.awaitEvent(o, "InvalidTTL").Message, "minutes or months")
	s.patch(o, annotation("touched", "again"))
	s.passTime(0)
	require.Len(t, s.complaints(), 1)
	assert.Contains(t, s.complaints()[0].Msg, "write minutes as 5m")
	s.awaitMetric(1, "lapse_objects_invalid")

	require.NoError(t, s.lapse.Stop())
	s.start()
	s.awaitEvent(s.configMap("reported-later", ttl("30")), "InvalidTTL")
	assert.Len(t, s.events(o, "InvalidTTL"), 1)
	s.requirePresent(o)

	s.patch(o, expired)
	s.requireDeleted(o)
}

func TestADryRunReportsOnceAndWritesNothing(t *testing.T) {
	s := parallelScene(t, "configmaps")
	proxy := s.throughProxy()
	s.start("--dry-run")
	o := s.configMap("due", expired)
	s.awaitAudit(o, "dry-run", "DryRun")
	s.requireKept(s.configMap("protected", protectedExpired), "Protected")
	s.patch(o, annotation("touched", "again"))
	s.awaitAudit(s.configMap("later", ttl("2s")), "dry-run", "DryRun")

	assert.Len(t, s.auditOf(o), 1)
	s.requirePresent(o)
	assert.Empty(t, proxy.seen(func(r request) bool { return strings.Contains(r.path, s.namespace) }))
	assert.Zero(t, s.metric("lapse_objects_deleted_total"))
}
