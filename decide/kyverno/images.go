package kyverno

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/internal/budget"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

// podSpecOf returns where a kind has its containers, or "".
func podSpecOf(kind string) string {
	switch kind {
	case "Pod":
		return "spec"
	case "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job":
		return "spec/template/spec"
	case "CronJob":
		return "spec/jobTemplate/spec/template/spec"
	default:
		return ""
	}
}

// addImages sets the variable images, if the object has any.
func addImages(b *budget.Budget, input map[string]any, object *decide.Object) error {
	podSpec, images := podSpecOf(object.Resource.Kind), map[string]any{}
	for _, list := range []string{"containers", "initContainers", "ephemeralContainers"} {
		field, _, _ := unstructured.NestedFieldNoCopy(object.Body, strings.Split(podSpec+"/"+list, "/")...)
		containers, _ := field.([]any)
		byName := map[string]any{}
		for i, item := range containers {
			container, _ := item.(map[string]any)
			name, _ := container["name"].(string)
			text, _ := container["image"].(string)
			if !b.Spend(50+16*len(text), 1024+4*len(text)) {
				return b.Err()
			}
			image, err := value.ParseImage(text)
			if err != nil {
				return errors.New("the name of one of its images is malformed")
			}
			parts := map[string]any{
				"registry": image.Registry, "path": image.Path, "name": path.Base(image.Path), "tag": image.Tag, "digest": image.Digest,
				"reference": image.Reference(), "referenceWithTag": image.ReferenceWithTag(), "jsonPointer": fmt.Sprintf("/%s/%s/%d/image", podSpec, list, i),
			}
			maps.DeleteFunc(parts, func(_ string, part any) bool { return part == "" })
			byName[name], images[list], input[imagesVariable] = parts, byName, images
		}
	}
	return nil
}
