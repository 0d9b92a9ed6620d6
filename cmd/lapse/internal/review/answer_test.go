package review

import (
	"testing"

	"github.com/stretchr/testify/assert"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

func TestAnAnswerTakesTheRightToReadWhatItIsAbout(t *testing.T) {
	core := func(plural string, namespaced bool) *decide.Resource {
		return &decide.Resource{GroupVersionResource: schema.GroupVersionResource{Version: "v1", Resource: plural}, Namespaced: namespaced}
	}
	type right = authorizationv1.ResourceAttributes
	secrets := core("secrets", true)
	for about, test := range map[string]struct {
		resource *decide.Resource
		name     string
		want     right
	}{
		"an object":         {secrets, "a", right{Verb: "get", Resource: "secrets", Namespace: "ci", Name: "a"}},
		"all of a resource": {secrets, "", right{Verb: "list", Resource: "secrets", Namespace: "ci"}},
		"a release":         {decide.ReleasesIn(secrets), "a", right{Verb: "list", Resource: "secrets", Namespace: "ci"}},
		"its own Namespace": {core("namespaces", false), "ci", right{Verb: "get", Resource: "namespaces", Namespace: "ci", Name: "ci"}},
		"another Namespace": {core("namespaces", false), "a", right{Verb: "get", Resource: "namespaces", Name: "a"}},
		"a Node":            {core("nodes", false), "ci", right{Verb: "get", Resource: "nodes", Name: "ci"}},
	} {
		assert.Equal(t, test.want, rightToRead(test.resource, "ci", test.name), about)
	}
}
