package decide

// The annotations that work on a policy of any format.
const (
	DryRunAnnotation  = "lapse.dev/dry-run"
	SuspendAnnotation = "lapse.dev/suspend"
)

// PausedAnnotation on lapse's own ConfigMap is the emergency stop.
const PausedAnnotation = "lapse.dev/paused"

// Pauses reports whether the record of that ConfigMap, which may be nil, has the stop. In a hurry, a label will do.
func (r *Record) Pauses() bool {
	return r != nil && (isSet(r.extras.meta.Annotations, PausedAnnotation) || isSet(r.extras.meta.Labels, PausedAnnotation))
}

// Switches are what a policy's annotations say. They change no generation.
type Switches struct{ DryRun, Suspend bool }

// ReadSwitches takes any value but "false" as on, since both switches only keep objects.
func ReadSwitches(annotations map[string]string) Switches {
	return Switches{DryRun: isSet(annotations, DryRunAnnotation), Suspend: isSet(annotations, SuspendAnnotation)}
}

func isSet(values map[string]string, key string) bool {
	value, ok := values[key]
	return ok && value != "false"
}
