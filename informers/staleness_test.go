package informers

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

func TestAnOwnerOfAnUnservedKindIsUnknownUntilTheCRDsHaveBeenListed(t *testing.T) {
	withRig(t, func(r *rig) {
		const top = "ConfigMap ci/top"
		r.api.Apply(top, fakeapi.TTL("0"))
		r.api.Apply("ConfigMap ci/precious", fakeapi.Protect("true"), "metadata: {ownerReferences: [{apiVersion: hidden.example.com/v1, kind: Link, name: middle, uid: middle}]}")
		heal := r.api.Fail(fakeapi.Request{Resource: "customresourcedefinitions.apiextensions.k8s.io"}, http.StatusInternalServerError)
		r.start(func(config *Config) { config.KyvernoConfig = types.NamespacedName{} }) // its filters would be unknown too
		fakeapi.Pass(2 * time.Minute)
		assert.Equal(r, decide.Unknown, r.judge(top).Reason)
		heal()
		fakeapi.Pass(2 * time.Minute)
		assert.True(r, r.judge(top).Deletes())
	})
}

func TestAClaimIsNotJudgedByAReadingFromBeforeItsLastChange(t *testing.T) {
	withRig(t, func(r *rig) {
		const first, second = "PersistentVolumeClaim ci/first", "PersistentVolumeClaim ci/second"
		r.api.Apply(first, fakeapi.TTL("0"))
		r.start()
		assert.True(r, r.judge(first).Deletes())
		r.api.Apply("Pod ci/late", "spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: second}}]}")
		r.api.Apply(second, fakeapi.TTL("0"))
		assert.Equal(r, decide.InUse, r.judge(second).Reason)
	})
}

func TestAStoredProtectionOutlastsThatOfItsNamespace(t *testing.T) {
	withRig(t, func(r *rig) {
		const top = "ClusterRole top"
		r.api.Apply("Namespace ci", fakeapi.Protect("true"))
		r.api.Apply(top, fakeapi.TTL("0"))
		r.api.Apply("Widget ci/precious", fakeapi.Protect("true"), r.api.OwnedBy(top))
		r.start()
		assert.Equal(r, decide.ProtectedDependent, r.judge(top).Reason)

		r.api.Fail(fakeapi.Request{Resource: "widgets.example.com"}, http.StatusInternalServerError)
		next := r.restart()
		r.api.Apply("Namespace ci", fakeapi.Protect(""))
		fakeapi.Pass(time.Minute)
		assert.Equal(r, decide.ProtectedDependent, next.judge(top).Reason)
	})
}
