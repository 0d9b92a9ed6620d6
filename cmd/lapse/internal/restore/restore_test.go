package restore

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
)

func TestARestoredObjectLosesTheEndOfItsEarlierProtection(t *testing.T) {
	archived := &unstructured.Unstructured{}
	archived.SetAPIVersion("v1")
	archived.SetKind("ConfigMap")
	archived.SetNamespace("ci")
	archived.SetLabels(map[string]string{decide.ProtectLabel: "true", decide.ProtectUntilAnnotation: "2001-01-02T030405Z"})
	archived.SetAnnotations(map[string]string{decide.ProtectUntilAnnotation: "2001-01-02T03:04:05Z", "a": "b"})
	r := &restorer{Config: Config{Mark: "mark"}}
	sent := r.draft(t.Context(), &piece{Unstructured: archived})
	assert.Equal(t, map[string]string{decide.ProtectLabel: "true", decide.RestoredLabel: "mark"}, sent.GetLabels())
	assert.Equal(t, map[string]string{"a": "b"}, sent.GetAnnotations())
}
