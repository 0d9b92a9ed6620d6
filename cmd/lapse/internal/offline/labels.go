package offline

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/manifest"
)

// CheckLabels adds findings on lapse's labels and annotations, in templates too, and returns how many TTL labels there are.
func (f *Files) CheckLabels(now time.Time) (count int) {
	for _, object := range f.Objects {
		eachMetadata(object.Object, nil, func(path []string, metadata map[string]any) {
			if f.checkMetadata(object, path, metadata, now) {
				count++
			}
		})
	}
	return count
}

func eachMetadata(content any, path []string, visit func(path []string, metadata map[string]any)) {
	switch content := content.(type) {
	case []any:
		for i, item := range content {
			eachMetadata(item, append(path, strconv.Itoa(i)), visit)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(content)) {
			if metadata, ok := content[key].(map[string]any); ok && key == "metadata" {
				visit(append(path, key), metadata)
			} else {
				eachMetadata(content[key], append(path, key), visit)
			}
		}
	}
}

func (f *Files) checkMetadata(object *manifest.Object, path []string, metadata map[string]any, now time.Time) (hasTTL bool) {
	line := func(below ...string) int { return object.Line(slices.Concat(path, below)...) }
	for _, place := range []string{"labels", "annotations"} {
		values, _ := metadata[place].(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(values)) {
			text, isText := values[key].(string)
			isTTL := place == "labels" && key == decide.TTLLabel
			if hasTTL = hasTTL || isTTL; !isText && values[key] != nil && (isTTL || strings.HasPrefix(key, "lapse.dev/") || key == decide.PropagationAnnotation) {
				f.report(Error, object, line(place, key), "the value of %s is not text to YAML, so Kubernetes refuses it: put it in quotes", key)
				continue
			}
			meta := &metav1.ObjectMeta{UID: "draft", ResourceVersion: "1", CreationTimestamp: metav1.NewTime(now), Annotations: map[string]string{key: text}}
			if place == "labels" {
				meta.Labels, meta.Annotations = meta.Annotations, nil
			}
			f.checkKey(object, line(place, key), meta, f.inFolder[object.File] && placeholder.MatchString(text))
		}
	}
	return hasTTL
}

// checkKey takes metadata with a single label or annotation. Of one whose value is yet to be filled in, it checks the key.
func (f *Files) checkKey(object *manifest.Object, line int, meta *metav1.ObjectMeta, unfilled bool) {
	for _, mistake := range decide.StrayKeys(meta) {
		f.report(Warning, object, line, "%s", mistake)
	}
	record := new(decide.Guards).Record(&decide.Resource{}, meta)
	for _, warning := range record.Warnings() {
		switch {
		case warning.Reason == decide.MisplacedProtection:
			f.report(Warning, object, line, "%s", warning.Message)
		case unfilled:
			f.passedOver[object.File] = true
		default:
			f.report(Error, object, line, "%s", warning.Message)
		}
	}
	if !record.Eligible() {
		return
	}
	if len(validation.IsValidLabelValue(record.TTL())) > 0 {
		f.report(Error, object, line, "Kubernetes refuses %q as a label's value: write it in ASCII", record.TTL())
	} else if at, isInstant := decide.ParseInstant(record.TTL()); isInstant && at.Before(meta.CreationTimestamp.Time) {
		f.report(Warning, object, line, "the TTL %s has passed, so the object would be deleted at once", record.TTL())
	}
}
