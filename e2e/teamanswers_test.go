package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoAnswerTellsADeveloperTheirPlaceInAClusterPolicysGroup(t *testing.T) {
	r := newHelmRelease(t)
	r.startShared(sharedPresets)
	namespace, developer := r.team("mine")
	r.configMap("x", in(namespace))
	r.awaitReason(r.clusterPolicy("newest", "match: {resources: [configmaps], names: [x]}", "keep: {newest: 5}"), "Active")
	const position = "counted from the newest"
	assert.Contains(t, r.user.must("lapse explain cm/x -n mine -o json"), position)
	for _, command := range []string{"lapse explain cm/x -o json", "lapse plan -o json"} {
		told := developer.must(command)
		assert.Contains(t, told, "it is among the newest of its group", command)
		assert.NotContains(t, told, position, command)
	}
}
