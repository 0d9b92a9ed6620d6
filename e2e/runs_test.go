package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAllButTheNewestRunsOfEachGroupGoAndAreArchived(t *testing.T) {
	s := policyScene(t, "jobs.batch", "configmaps")
	run := func(name, pipeline string) object {
		return s.succeed(s.job(name, "labels: {pipeline: "+pipeline+"}"), ago(0))
	}
	going := []object{run("build-8", "build")}
	staying := []object{run("build-9", "build"), s.job("build-11", "labels: {pipeline: build}"), run("build-10", "build"), run("test-1", "test"), s.succeed(s.job("by-hand"), ago(0))}
	user := s.terminal()
	fields := []string{"match: {resources: [jobs]}", "keep: {newest: 2, groupBy: {labels: [pipeline]}}"}
	planned := decode[plan](user, "lapse plan -o json -f "+user.write("policy.yaml", manifest(policyVersion, "ExpiryPolicy", "newest", spec(fields...))))
	assert.Equal(t, map[string]string{"build-8": "goes", "build-9": "Retained", "build-10": "Retained", "build-11": "NotFinished", "test-1": "Retained", "by-hand": "Retained"}, planned.reasons())
	policy := s.policy("newest", fields...)
	assert.Contains(t, user.must("lapse explain job/build-8"), "it is number 3 of 3 in the group with pipeline=build, counted from the newest, and 2 stay")
	assert.Contains(t, user.must("lapse explain job/by-hand"), "it lacks the label pipeline")

	archive := s.folderStore()
	user = s.archiving(archive)
	s.requireDeleted(going...)
	s.awaitCount(policy, "Retained", 4)
	s.requirePresent(staying...)
	s.fail(staying[1], ago(0))
	s.requireDeleted(staying[0])
	s.passTime(1)
	s.requirePresent(staying[1:]...)
	assert.Contains(t, strings.Join(user.archived(""), " "), "build-9")
}

func TestRunsAreGroupedByTheirOwnerAndExpireByTheirOutcome(t *testing.T) {
	s := policyScene(t, "configmaps")
	runs := s.ownGadgets("Namespaced")
	s.grant(deleting, runs.resource)
	nightly, weekly := s.secret("nightly"), s.secret("weekly")
	run := func(name, condition string, age time.Duration, owner object) object {
		return s.apply(manifest(runs.group+"/v1", "Gadget", name, fmt.Sprintf(`status: {conditions: [{type: %s, status: "True", lastTransitionTime: %q}]}`, condition, ago(age)), ownedBy(owner)))
	}
	going := run("a", "Succeeded", 2*time.Hour, nightly)
	staying := []object{
		run("b", "Failed", 2*time.Hour, nightly), run("c", "Running", 2*time.Hour, nightly), run("d", "Complete", 0, nightly),
		run("e", "Succeeded", 2*time.Hour, nightly), run("f", "Succeeded", 2*time.Hour, weekly),
	}
	// Its CRD has a status subresource, so one without a status has yet to start.
	s.removeAtEnd(s.apply(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "tasks."+runs.group, `spec: {group: `+runs.group+`, scope: Namespaced, names: {kind: Task, plural: tasks},
		versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object}}}]}`)))
	s.grant(deleting, "tasks."+runs.group)
	staying = append(staying, s.apply(manifest(runs.group+"/v1", "Task", "queued-1", "")), s.apply(manifest(runs.group+"/v1", "Task", "queued-2", "")))
	queued := s.policy("queued", "match: {resources: [tasks."+runs.group+"]}", "keep: {newest: 1}")
	policy := s.policy("succeeded", "match: {resources: ["+runs.resource+"]}", "expire: {after: 1h, from: Finished, outcome: Succeeded}", "keep: {newest: 1, groupBy: {owner: true}}", "allowedOwners: [Secret]")
	s.start()
	s.requireDeleted(going)
	status := s.awaitCount(policy, "Expired", 0)
	assert.Equal(t, map[string]int64{"ConditionFalse": 1, "NotFinished": 1, "NotYetDue": 1, "Retained": 2}, status.Reasons)
	s.awaitCount(queued, "NotFinished", 2)
	s.requirePresent(staying...)
}

func TestANamespaceCountsFromItsLastDeployAndFromNoOtherChange(t *testing.T) {
	needs(t, "helm", "kubectl")
	ownCluster(t)
	s := newBareScene(t)
	s.patch(s.backdate(s.apply(namespaceManifest(s.namespace, class("preview")))), annotation("note", "a day old"))
	abandoned := s.backdate(s.otherNamespace(class("preview")))
	deployment, _, pod := s.deployment("web", "")
	s.apply(manifest("batch/v1", "CronJob", "nightly", `spec: {schedule: "0 0 1 1 *", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, `+containers+`}}}}}`))
	s.applyFiles("../deploy/chart/presets/namespaces.yaml")
	s.startInstalled()
	s.awaitInstalledRight("delete", "namespaces")
	user, address := s.terminal(), s.awaitLog("starting").Webhook
	idleFor := func(after string) []string {
		return []string{"match: {resources: [namespaces], selector: {matchLabels: {class: preview}}}", "expire: {from: LastDeployed, after: " + after + "}"}
	}
	writer, heard := s.listeningClient(cluster.Admin())
	require.NoError(t, s.tryPolicy(writer, "ClusterExpiryPolicy", idleFor("1h")...))
	assert.Contains(t, heard.take(), "deletes 1 object at once")
	policy := s.clusterPolicy("idle", idleFor("1h")...)
	s.requireDeleteAccepted(abandoned)

	// Each step waits for a later second, and then for the controller and explain to agree.
	var deadline time.Time
	step := func(script string, deploys bool) {
		t.Helper()
		s.until("a second has passed", func() bool { return time.Now().Add(time.Hour - time.Second).After(deadline) })
		began := time.Now().Truncate(time.Second)
		user.must(script)
		s.until("the deadline follows "+script, func() bool {
			told, status := decode[explanation](user, "lapse explain -o json namespace/"+s.namespace).Deadline, s.statusOf(policy)
			if status.NextDeadline == nil || !status.NextDeadline.Time.Equal(told) || deploys && told.Before(began.Add(time.Hour)) {
				return false
			}
			require.True(t, deploys || deadline.IsZero() || told.Equal(deadline), "%s has moved the deadline", script)
			deadline = told
			return true
		})
	}
	step("true", false)
	step("kubectl scale deploy/web --replicas=2; kubectl delete pod "+pod.GetName()+"; kubectl create job fired --from=cronjob/nightly; kubectl annotate deploy/web a=b", false)
	step("kubectl set image deploy/web main=other", true)
	step("kubectl rollout undo deploy/web", true)
	// This one only removes a field and returns to an old ReplicaSet, and lapse does not see it.
	step("kubectl set env deploy/web DEBUG=1", true)
	s.lapse.Kill()
	s.until("two seconds have passed", func() bool { return time.Now().Add(time.Hour - 2*time.Second).After(deadline) })
	user.must("kubectl set env deploy/web DEBUG-")
	before := deadline
	s.start("--webhook-bind-address=" + address)
	s.until("the rollback counts", func() bool { return s.statusOf(policy).NextDeadline.After(before) })
	step(`helm create "$HOME/chart" && rm -r "$HOME"/chart/templates/* && helm install empty "$HOME/chart"`, true)
	step("helm uninstall empty; kubectl delete cronjob/nightly deploy/"+deployment.GetName(), false)
	assert.Contains(t, user.must("lapse explain namespace/"+s.namespace), "it was last deployed to at "+deadline.Add(-time.Hour).UTC().Format(time.RFC3339))

	s.lapse.Kill()
	s.start("--warn-before=2h", "--webhook-bind-address="+address)
	assert.True(t, deadline.Equal(s.awaitAudit(s.apply(namespaceManifest(s.namespace, class("preview"))), "warned", "NotYetDue").Deadline))
}
