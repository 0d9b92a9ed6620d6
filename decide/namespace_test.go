package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestARuleSeesOnlyTheChangesToThePartsOfANamespaceThatItReads(t *testing.T) {
	selecting, reading, all := NamespaceParts{}, NamespaceParts{}, NamespaceParts{}
	selecting.AddSelector(labels.SelectorFromSet(labels.Set{"stage": "preview"}))
	reading.AddRead("annotations", "hold")
	all.AddRead("labels", "")
	before := &metav1.ObjectMeta{UID: "one", Labels: map[string]string{"stage": "preview"}}
	for name, test := range map[string]struct {
		change func(*metav1.ObjectMeta)
		seenBy []bool // selecting, reading, all, and nil
	}{
		"nothing":            {func(*metav1.ObjectMeta) {}, []bool{false, false, false, false}},
		"the label":          {func(m *metav1.ObjectMeta) { m.Labels["stage"] = "" }, []bool{true, false, true, true}},
		"its removal":        {func(m *metav1.ObjectMeta) { m.Labels = nil }, []bool{true, false, true, true}},
		"another label":      {func(m *metav1.ObjectMeta) { m.Labels["other"] = "" }, []bool{false, false, true, true}},
		"a first annotation": {func(m *metav1.ObjectMeta) { m.Annotations = map[string]string{"other": ""} }, []bool{false, true, false, true}},
		"its re-creation":    {func(m *metav1.ObjectMeta) { m.UID = "two" }, []bool{true, true, true, true}},
	} {
		after := before.DeepCopy()
		test.change(after)
		for i, parts := range []NamespaceParts{selecting, reading, all, nil} {
			assert.Equal(t, test.seenBy[i], !parts.Same(before, after), "%s, %d", name, i)
			assert.Equal(t, test.seenBy[i], !parts.Same(after, before), "%s, %d", name, i)
		}
	}
	assert.False(t, selecting.Same(nil, before))
}

func TestAVerdictThatKeepsSaysWhatItWaitsOn(t *testing.T) {
	for want, arrange := range map[Dependency]func(*subject){
		OnNamespace("ci"): func(s *subject) { s.labelNamespace(map[string]string{ProtectLabel: "true"}) },
		OnRights:          func(s *subject) { s.facts.MissingRight = "cannot delete" },
		OnWatches:         func(s *subject) { s.facts.Synced = false },
		OnWorkloads("ci"): func(s *subject) { s.inherited = Veto{Reason: Inherited, On: OnWorkloads("ci")} },
	} {
		s := newSubject()
		arrange(s)
		assert.Equal(t, []Dependency{want}, s.judge(created.Add(time.Hour)).WaitsOn)
	}
}
