package uses

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

// couldName picks the fields by their path, and by the types on the way to them.
var couldName = regexp.MustCompile(`(?i)secret|configmap|claim|ObjectReference|credential`)

// suspects returns the paths of the texts in a type that could name an object.
func suspects(goType reflect.Type, path string, suspect bool) (paths []string) {
	switch goType.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return suspects(goType.Elem(), path, suspect)
	case reflect.String:
		if suspect && goType.PkgPath() == "" { // a named type is one of a few constants
			return []string{path[1:]}
		}
	case reflect.Struct:
		for field := range goType.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			// A claim's template has metadata and a selector, which speak of the claim itself.
			if field.IsExported() && name != "metadata" && name != "selector" {
				paths = append(paths, suspects(field.Type, strings.TrimSuffix(path+"."+name, "."), suspect || couldName.MatchString(field.Name+field.Type.String()))...)
			}
		}
	}
	return paths
}

func unread(goType reflect.Type, read []field, namesNone *regexp.Regexp) []string {
	return slices.DeleteFunc(suspects(goType, "", false), func(path string) bool {
		return namesNone.MatchString(path) || slices.ContainsFunc(read, func(f field) bool { return strings.Join(f.path, ".") == path })
	})
}

func TestEachFieldOfAPodThatCouldNameAnObjectIsReadOrKnownNotTo(t *testing.T) {
	namesNone := regexp.MustCompile(strings.Join([]string{
		`KeyRef\.key$`, `\.items\.(key|path)$`, // parts of the object
		`^resourceClaims\.(name|resourceClaimName|resourceClaimTemplateName)$`, `resources\.claims\.(name|request)$`, // ResourceClaims
		`\.volumeClaimTemplate\.spec\.(volumeName|storageClassName|volumeAttributesClassName|dataSource(Ref)?\.(apiGroup|kind|namespace))$`,
		`\.windowsOptions\.gmsaCredentialSpec(Name)?$`, `\.podCertificate\.credentialBundlePath$`, `\.cephfs\.secretFile$`,
	}, "|"))
	assert.Empty(t, unread(reflect.TypeFor[corev1.PodSpec](), podFields, namesNone), "add each to podFields or, if it names no ConfigMap, Secret or claim, to this test")

	var known []string
	for _, each := range podFields {
		known = append(known, strings.Join(each.path, "."))
	}
	assert.Subset(t, suspects(reflect.TypeFor[corev1.PodSpec](), "", false), known, "a path is misspelt, or this test would not find its like")
}

func TestEachFieldOfAVolumeThatCouldNameASecretIsRead(t *testing.T) {
	type volume struct {
		Spec corev1.PersistentVolumeSpec `json:"spec"`
	}
	assert.Empty(t, unread(reflect.TypeFor[volume](), builtIn["persistentvolumes"].fields, regexp.MustCompile(`^spec\.claimRef\.|[nN]amespace$|secretFile$|\.(kind|apiVersion|resourceVersion|fieldPath)$`)))
}

func TestANewFieldOfAPodWouldBeNoticed(t *testing.T) {
	type laterPodSpec struct {
		corev1.PodSpec `json:",inline"`
		Bundle         *corev1.LocalObjectReference `json:"bundle"`
		Keys           []corev1.SecretKeySelector   `json:"keys"`
		ConfigMapName  string                       `json:"configMapName"`
	}
	assert.Subset(t, unread(reflect.TypeFor[laterPodSpec](), podFields, regexp.MustCompile(`^$`)), []string{"bundle.name", "keys.name", "configMapName"})
}
