package decide

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestOnlyADeliberateReleaseEndsTheStop(t *testing.T) {
	own := func(uid types.UID, published bool, annotations map[string]string) *corev1.ConfigMap {
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{UID: uid, Annotations: annotations}}
		if published {
			configMap.Data = map[string]string{SettingsKey: "{}"}
		}
		return configMap
	}
	marked := map[string]string{PausedSinceAnnotation: "then"}
	copied := &corev1.ConfigMap{Data: map[string]string{PauseAnnotationKey: "then"}}
	for name, test := range map[string]struct {
		next                     *corev1.ConfigMap
		beforeCopy, afterRestart bool
	}{
		"removed by hand":           {own("1", true, marked), false, false},
		"set to false":              {own("2", false, map[string]string{PausedAnnotation: "false"}), false, false},
		"deleted":                   {nil, true, true},
		"made anew":                 {own("2", true, nil), true, true},
		"replaced":                  {own("1", false, nil), true, true},
		"replaced by an older copy": {own("1", true, nil), false, true},
	} {
		running := Stop{}.WithOwn(own("1", true, map[string]string{PausedAnnotation: "true"}))
		assert.Equal(t, Paused, running.Veto().Reason)
		assert.Equal(t, test.beforeCopy, running.WithOwn(test.next).Annotated(), name)
		assert.Equal(t, test.afterRestart, Stop{Pause: copied}.WithOwn(test.next).Annotated(), name)

		commanded := Stop{Pause: &corev1.ConfigMap{Data: map[string]string{PauseKey: "true", PauseByKey: "admin", PauseReasonKey: "a\x1b[0m"}}}
		assert.Contains(t, commanded.WithOwn(test.next).Veto().Detail, `saying "a\x1b[0m"`, name)
	}
}
