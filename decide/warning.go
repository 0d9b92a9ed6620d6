package decide

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide/helm"
)

// These reasons appear in warnings only.
const (
	RelabelGrace        Reason = "RelabelGrace"
	MisplacedProtection Reason = "MisplacedProtection"
)

// Warning tells an object's author of a likely mistake in its metadata, as soon as it is seen.
type Warning struct {
	Reason  Reason
	Message string
}

// Warnings returns what is amiss with the record. Two versions with the same mistake give equal warnings.
func (r *Record) Warnings() []Warning {
	var warnings []Warning
	traits := r.traits.Value()
	if r.Invalid() {
		warnings = append(warnings, Warning{InvalidTTL, traits.ttlProblem()})
	}
	if traits.problems() != "" && !traits.inherited {
		warnings = append(warnings, Warning{Unknown, traits.problems()})
	}
	if traits.protection == byAnnotation {
		warnings = append(warnings, Warning{MisplacedProtection, ProtectLabel +
			" is an annotation here. The object is kept, but the guard against deleting its owners or its Namespace needs the label: make it a label"})
	}
	if end := r.rare().graceEnd; !end.IsZero() {
		warnings = append(warnings, Warning{RelabelGrace, fmt.Sprintf(
			"the TTL %q was already over when it or its renewal changed, so it counts from that change and the object expires at %s. "+
				`To keep it longer, use "lapse ttl" or remove the label`, traits.ttlText, end.UTC().Format(time.RFC3339))})
	}
	return warnings
}

// PolicyGraceWarning is for an object that a change at that time has made overdue under a policy.
func PolicyGraceWarning(changed time.Time) Warning {
	return Warning{RelabelGrace, fmt.Sprintf(`a policy's duration was already over when the object changed at %s, so it counts from then: "lapse explain" gives the deadline`,
		changed.UTC().Format(time.RFC3339))}
}

// StrayKeys names the labels and annotations that look like lapse's, and have no effect where or as they
// are written.
func StrayKeys(meta *metav1.ObjectMeta) (mistakes []string) {
	places := map[string]string{
		TTLLabel: "a label", ProtectLabel: "a label", RenewedAtAnnotation: "an annotation", PropagationAnnotation: "an annotation",
		ProtectUntilAnnotation: "an annotation", NotifyAnnotation: "an annotation",
	}
	if _, problem := readEnd(meta); problem != "" {
		mistakes = append(mistakes, problem)
	}
	plain := strings.NewReplacer("-", "", "_", "", ".", "", "/", "").Replace
	for place, values := range map[string]map[string]string{"a label": meta.Labels, "an annotation": meta.Annotations} {
		for key := range values {
			for meant, belongs := range places {
				switch {
				case key == ProtectUntilAnnotation || key == helm.RenewedKey && meta.Labels["owner"] == "helm": // these can be labels
				case !strings.EqualFold(plain(key), plain(meant)):
				case key != meant:
					mistakes = append(mistakes, fmt.Sprintf("%q has no effect: write %s, as %s", key, meant, belongs))
				case place != belongs && key != ProtectLabel: // that one has its own warning
					mistakes = append(mistakes, fmt.Sprintf("%s is %s here, where it has no effect: make it %s", key, place, belongs))
				}
			}
		}
	}
	slices.Sort(mistakes)
	return mistakes
}
