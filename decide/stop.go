package decide

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// The ConfigMaps in lapse's own namespace. The chart makes only the first, so no deploy tool touches the others.
const (
	OwnConfigMap    = "lapse"
	PauseConfigMap  = "lapse-pause"
	StateConfigMap  = "lapse-state"
	ClocksConfigMap = "lapse-clocks"
)

const (
	// InstallLabel marks OwnConfigMap as an install's. Its value is that ConfigMap's name.
	InstallLabel = "app.kubernetes.io/name"
	// SettingsKey holds the controller's settings there. A change that an older reader would misread needs a new key.
	SettingsKey = "settings.v1.json"
)

const (
	// PausedAnnotation on OwnConfigMap is the emergency stop. In a hurry, a label will do.
	PausedAnnotation = "lapse.dev/paused"
	// PausedSinceAnnotation is what lapse puts beside it. A hand removes only the first; a replace removes both.
	PausedSinceAnnotation = "lapse.dev/paused-since"
)

// The keys of PauseConfigMap. "lapse pause" writes all but the last, which is the controller's copy of the annotation.
const (
	PauseKey           = "paused"
	PauseByKey         = "by"
	PauseAtKey         = "at"
	PauseReasonKey     = "reason"
	PauseAnnotationKey = "annotation"
)

// Stop is the state of the emergency stop. It is immutable.
type Stop struct {
	Namespace string
	// Own and Pause are nil if there is no such ConfigMap.
	Own, Pause *corev1.ConfigMap
	// annotated is the last version of Own that had the annotation, until that is released.
	annotated *corev1.ConfigMap
}

// WithOwn returns the stop after a change to OwnConfigMap. Its deletion or replacement releases nothing.
func (s Stop) WithOwn(own *corev1.ConfigMap) Stop {
	s.Own = own
	switch on, said := s.ownSays(); {
	case on:
		s.annotated = own
	case said, s.annotated != nil && own != nil && own.UID == s.annotated.UID && (len(own.Data) > 0 || len(s.annotated.Data) == 0):
		s.annotated = nil
	}
	return s
}

func (s Stop) ownSays() (on, said bool) {
	if s.Own == nil {
		return false, false
	}
	_, annotated := s.Own.Annotations[PausedAnnotation]
	_, labelled := s.Own.Labels[PausedAnnotation]
	return isSet(s.Own.Annotations, PausedAnnotation) || isSet(s.Own.Labels, PausedAnnotation), annotated || labelled
}

// Annotated reports whether the annotation's stop holds, though the annotation may have been lost.
func (s Stop) Annotated() bool {
	_, said := s.ownSays()
	return s.annotated != nil || s.Copy() != "" && !said && s.Since() == ""
}

// Since returns the value of PausedSinceAnnotation.
func (s Stop) Since() string {
	return cmp.Or(s.Own, &corev1.ConfigMap{}).Annotations[PausedSinceAnnotation]
}

// Copy returns the controller's copy of that value in PauseConfigMap.
func (s Stop) Copy() string { return cmp.Or(s.Pause, &corev1.ConfigMap{}).Data[PauseAnnotationKey] }

// Keys returns the label and the annotation that set the stop, or the annotation that is to take the place of a lost one.
func (s Stop) Keys() (labels, annotations map[string]string) {
	if on, _ := s.ownSays(); !on {
		return nil, map[string]string{PausedAnnotation: "true"}
	}
	only := func(values map[string]string) map[string]string {
		if !isSet(values, PausedAnnotation) {
			return nil
		}
		return map[string]string{PausedAnnotation: values[PausedAnnotation]}
	}
	return only(s.Own.Labels), only(s.Own.Annotations)
}

// Commanded reports whether "lapse pause" is in force.
func (s Stop) Commanded() bool { return s.Pause != nil && isSet(s.Pause.Data, PauseKey) }

// Veto is the zero Veto unless the stop is on.
func (s Stop) Veto() Veto {
	switch {
	case s.Commanded():
		data := s.Pause.Data
		detail := fmt.Sprintf("%.256q paused it at %.32s", data[PauseByKey], data[PauseAtKey])
		if reason := data[PauseReasonKey]; reason != "" {
			detail += fmt.Sprintf(", saying %.1024q", reason)
		}
		return Veto{Reason: Paused, On: OnHalt, Detail: detail + `; "lapse resume" ends that`}
	case s.Annotated():
		return Veto{Reason: Paused, On: OnHalt, Detail: fmt.Sprintf(`the ConfigMap %s/%s has %s; "lapse resume" ends that`, s.Namespace, OwnConfigMap, PausedAnnotation)}
	default:
		return Veto{}
	}
}
