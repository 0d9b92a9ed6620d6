package decide

// The annotations that work on a policy of any format.
const (
	DryRunAnnotation  = "lapse.dev/dry-run"
	SuspendAnnotation = "lapse.dev/suspend"
)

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
