package engine

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

const (
	preview, web = "Namespace preview", "Deployment preview/web"
	idlePreviews = "spec: {match: {resources: [namespaces], names: [preview]}, expire: {from: LastDeployed, after: 10m}}"
)

func image(name string) string {
	return "spec: {template: {spec: {containers: [{image: " + name + "}]}}}"
}

// writtenNow is what a write leaves if its manager also owns the template.
func writtenNow() string {
	return fmt.Sprintf("metadata: {managedFields: [{manager: deployer, time: %q, fieldsV1: {'f:spec': {'f:template': {}}}}]}", time.Now().Format(time.RFC3339))
}

// withPreview runs the test five minutes after the first deploy.
func withPreview(t *testing.T, test func(*rig)) {
	t.Helper()
	withRig(t, func(r *rig) {
		r.api.Serve("batch/v1 CronJob")
		r.api.Apply(preview)
		fakeapi.Pass(time.Minute)
		r.api.Apply(web, image("one"), writtenNow())
		r.api.Apply("CronJob preview/nightly")
		r.api.Apply("ClusterExpiryPolicy previews", idlePreviews)
		r.takeLead()
		fakeapi.Pass(5 * time.Minute)
		test(r)
	})
}

func TestADeployRenewsItsNamespace(t *testing.T) {
	for name, deploy := range map[string]func(*rig){
		"a new image":    func(r *rig) { r.api.Apply(web, image("two")) },
		"a new workload": func(r *rig) { r.api.Apply("StatefulSet preview/db", image("one")) },
		"a Job by hand":  func(r *rig) { r.api.Apply("Job preview/migrate") },
		"a Helm release": func(r *rig) { r.api.Apply("Secret preview/sh.helm.release.v1.web.v2", fakeapi.Label("owner", "helm")) },
		"while lapse is down": func(r *rig) {
			r.kill()
			r.api.Apply(web, image("two"), writtenNow())
			r.another().takeLead()
		},
		"there and back while its watch is down": func(r *rig) {
			defer r.api.Fail(fakeapi.Request{Resource: "deployments.apps"}, http.StatusInternalServerError)()
			r.api.CutWatches()
			fakeapi.Pass(time.Second)
			r.api.Apply(web, writtenNow())
		},
		"one that is removed before a restart": func(r *rig) {
			r.api.Apply(web, image("two"))
			r.api.Remove(web)
			fakeapi.Pass(500 * time.Millisecond)
			r.kill()
			r.another().takeLead()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withPreview(t, func(r *rig) {
				deploy(r)
				r.requireGoesIn(preview, 10*time.Minute, 2*time.Second)
			})
		})
	}
}

func TestScalingPodsAndCronJobsThatFireAreNoDeploys(t *testing.T) {
	withPreview(t, func(r *rig) {
		r.api.Apply(web, "spec: {replicas: 5}", writtenNow())
		r.api.Apply("Pod preview/web-1", r.api.OwnedBy(web))
		r.api.Apply("Job preview/nightly-1", r.api.OwnedBy("CronJob preview/nightly"))
		r.api.Apply("Secret preview/token")
		r.api.Apply("Deployment ci/elsewhere", image("two"))
		fakeapi.Pass(30 * time.Second)
		r.api.CutWatches()
		fakeapi.Pass(30 * time.Second)
		r.kill()
		r.another().takeLead()
		r.requireGoesIn(preview, 4*time.Minute, 2*time.Second)
	})
}

func TestANamespaceStaysWhileADeployCouldGoUnseen(t *testing.T) {
	for name, blind := range map[string]func(*rig) (end func()){
		"a watch lags": func(r *rig) func() {
			r.api.Mute("deployments.apps")
			return func() { r.api.Mute("") }
		},
		"the stored times cannot be read": func(r *rig) func() {
			r.api.Apply(web, image("two"))
			r.api.Remove(web)
			fakeapi.Pass(time.Second)
			r.kill()
			defer func() { r.another().takeLead() }()
			return r.api.Fail(fakeapi.Request{Verb: "get", Name: "lapse-clocks"}, http.StatusInternalServerError)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withPreview(t, func(r *rig) {
				fakeapi.Pass(290 * time.Second)
				end := blind(r)
				if r.api.Get(web) != nil {
					r.api.Apply(web, image("two"))
				}
				r.requireStays(preview, time.Minute)
				end()
				r.requireGoesIn(preview, 8*time.Minute, 3*time.Minute)
			})
		})
	}
}

func TestANamespaceThatIsListedLateKeepsItsRollouts(t *testing.T) {
	withRig(t, func(r *rig) {
		r.kill()
		r.api.Apply(preview)
		fakeapi.Pass(30 * time.Hour)
		r.api.Apply(web, image("one"))
		fakeapi.Pass(2 * time.Hour)
		r.api.Apply("ClusterExpiryPolicy previews", idlePreviews, "spec: {expire: {after: 20h}}")
		heal := r.api.Fail(fakeapi.Request{Resource: "namespaces"}, http.StatusInternalServerError)
		r.another().takeLead()
		fakeapi.Pass(10 * time.Second)
		r.api.Apply("Job ci/elsewhere")
		fakeapi.Pass(time.Second)
		heal()
		r.requireStays(preview, 3*time.Minute)
	})
}
