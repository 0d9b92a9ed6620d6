package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/kube-lapse/lapse/decide"
)

// awaitStopCoOwned waits until lapse has marked the annotation and copied it.
func (s *scene) awaitStopCoOwned(home string) {
	s.Helper()
	configMaps := cluster.Clientset.CoreV1().ConfigMaps(home)
	s.until("lapse holds the stop", func() bool {
		own, ownErr := configMaps.Get(s.Context(), "lapse", metav1.GetOptions{})
		pause, pauseErr := configMaps.Get(s.Context(), "lapse-pause", metav1.GetOptions{})
		return ownErr == nil && own.Annotations[decide.PausedAnnotation] != "" && own.Annotations["lapse.dev/paused-since"] != "" &&
			pauseErr == nil && len(pause.Data) > 0
	})
}

// requireStillPaused shows that the stop holds at least two seconds from now, and that the object has not gone until then.
func (s *scene) requireStillPaused(o object) {
	s.Helper()
	s.requireKept(s.configMap(unique("marker"), ttl("3s")), "Paused")
	s.requirePresent(o)
}

// stopScene is a running lapse with a namespace of its own, and an administrator.
type stopScene struct {
	*scene
	home, flag string
	user       terminal
	own        typedcorev1.ConfigMapInterface
}

func newStopScene(t *testing.T) stopScene {
	t.Helper()
	s := parallelScene(t, "configmaps")
	home := s.withHome()
	s.start()
	return stopScene{s, home, s.awaitSettings(home), s.terminal(), cluster.Clientset.CoreV1().ConfigMaps(home)}
}

// annotate writes as "kubectl annotate" does.
func (s stopScene) annotate(annotations string) {
	s.Helper()
	_, err := s.own.Patch(s.Context(), "lapse", types.MergePatchType, []byte(`{"metadata": {"annotations": {`+annotations+`}}}`),
		metav1.PatchOptions{FieldManager: "kubectl-annotate"})
	require.NoError(s, err)
}

func (s stopScene) pauseByAnnotation() { s.annotate(`"lapse.dev/paused": "true"`) }
func (s stopScene) removeAnnotation()  { s.annotate(`"lapse.dev/paused": null`) }
func (s stopScene) pauseByCommand()    { s.user.must("lapse pause" + s.flag) }
func (s stopScene) resume()            { s.user.must("lapse resume" + s.flag) }

// heldObject waits for the stop, and returns an object that it keeps.
func (s stopScene) heldObject() object {
	s.Helper()
	s.awaitMetric(1, "lapse_paused", `reason="Paused"`)
	o := s.configMap(unique("due"), expired)
	s.requireKept(o, "Paused")
	s.awaitStopCoOwned(s.home)
	return o
}

func (s stopScene) deleteConfigMap() {
	s.Helper()
	require.NoError(s, s.own.Delete(s.Context(), "lapse", metav1.DeleteOptions{}))
}

func (s stopScene) replaceConfigMap() {
	s.Helper()
	_, err := s.own.Update(s.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "lapse"}}, metav1.UpdateOptions{FieldManager: "kubectl-replace"})
	require.NoError(s, err)
}

// applyAsFlux takes over the fields of the manager kubectl-annotate, and then applies a manifest without them.
func (s stopScene) applyAsFlux() {
	s.Helper()
	const flux = "kustomize-controller"
	s.annotate(`"note": "by hand"`)
	require.NoError(s, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		own, err := s.own.Get(s.Context(), "lapse", metav1.GetOptions{})
		require.NoError(s, err)
		for i, entry := range own.ManagedFields {
			if strings.HasPrefix(entry.Manager, "kubectl") {
				own.ManagedFields[i].Manager, own.ManagedFields[i].Operation = flux, metav1.ManagedFieldsOperationApply
			}
		}
		_, err = s.own.Update(s.Context(), own, metav1.UpdateOptions{FieldManager: flux})
		return err
	}))
	applied, err := s.own.Apply(s.Context(), corev1apply.ConfigMap("lapse", s.home).WithLabels(map[string]string{"synced": "true"}),
		metav1.ApplyOptions{FieldManager: flux, Force: true})
	require.NoError(s, err)
	require.NotContains(s, applied.Annotations, "note", "nothing was stripped, so nothing is shown")
}

func (s stopScene) whileDown(action func()) {
	s.Helper()
	s.lapse.Kill()
	action()
	s.start()
}

func TestPauseRecordsWhoWhenAndWhyAndResumeEndsIt(t *testing.T) {
	const why = `incident 42: "100%s" of {{ prod }}`
	s := newStopScene(t)
	self, err := cluster.Clientset.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.resume() // with no stop, it is harmless
	before := time.Now().Truncate(time.Second)
	s.user.must("lapse pause --reason '" + why + "'" + s.flag)
	o := s.heldObject()

	record, err := s.own.Get(t.Context(), "lapse-pause", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, []string{self.Status.UserInfo.Username, why}, []string{record.Data["by"], record.Data["reason"]})
	at, err := time.Parse(time.RFC3339, record.Data["at"])
	require.NoError(t, err)
	assert.WithinRange(t, at, before, time.Now().Add(time.Second))
	explained := s.user.must("lapse explain cm/" + o.GetName() + s.flag)
	for _, want := range []string{"Paused", record.Data["by"], "incident 42"} {
		assert.Contains(t, explained, want)
	}

	s.resume()
	s.requireDeleted(o)
	s.awaitMetric(0, "lapse_paused")
	s.whileDown(func() {})
	s.passTime(2)
}

func TestPauseFailsWhereItWouldStopNothing(t *testing.T) {
	s := newStopScene(t)
	s.user.refused("lapse pause --lapse-namespace " + s.namespace)
	assert.Empty(t, s.configMapsLeft())
	s.terminalAs(newBareScene(t).credentials).refused("lapse pause" + s.flag)
	s.passTime(1)
}

func TestNoDeployToolOrRestartReleasesTheStop(t *testing.T) {
	t.Parallel()
	for name, pause := range map[string]func(stopScene){"command": stopScene.pauseByCommand, "annotation": stopScene.pauseByAnnotation} {
		t.Run(name, func(t *testing.T) {
			s := newStopScene(t)
			pause(s)
			o := s.heldObject()
			for _, step := range []struct {
				name    string
				disturb func()
			}{
				{"Flux applies", s.applyAsFlux},
				{"the ConfigMap is replaced", s.replaceConfigMap},
				{"it is deleted", s.deleteConfigMap},
				{"it is replaced while lapse is down", func() { s.whileDown(s.replaceConfigMap) }},
				{"it is deleted while lapse is down", func() { s.whileDown(s.deleteConfigMap) }},
			} {
				t.Log(step.name)
				step.disturb()
				s.requireStillPaused(o)
				s.awaitStopCoOwned(s.home)
			}
			s.resume()
			s.requireDeleted(o)
		})
	}
}

func TestRemovingTheAnnotationReleasesItsOwnStopAndNotTheCommands(t *testing.T) {
	s := newStopScene(t)
	for _, release := range []func(){
		s.removeAnnotation,
		func() { s.annotate(`"lapse.dev/paused": "false"`) },
		func() { s.whileDown(s.removeAnnotation) },
		func() { s.whileDown(s.resume) },
	} {
		s.pauseByAnnotation()
		o := s.heldObject()
		release()
		s.requireDeleted(o)
		s.passTime(2) // lapse does not put it back
	}

	s.pauseByCommand()
	o := s.heldObject()
	s.removeAnnotation()
	s.requireStillPaused(o)
	s.whileDown(s.removeAnnotation)
	s.requireStillPaused(o)
	s.resume()
	s.requireDeleted(o)

	// A stop that has been released does not come back with a new ConfigMap.
	s.deleteConfigMap()
	s.passTime(2)
}
