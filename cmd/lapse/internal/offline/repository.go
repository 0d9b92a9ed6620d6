package offline

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide/manifest"
)

// A repository has much that is not applied as it stands. These tell the one from the other.
var (
	policyKind = regexp.MustCompile(`(?im)^(?:[^#\n]*[\s{,])?["']?kind["']?\s*:\s*["']?(?:(?:cluster)?(?:expiry|cleanup)|(?:namespaced)?deleting)policy\b`)
	ownKey     = regexp.MustCompile(`(?m)^[^#\n]*(?:cleanup\.kyverno\.io|lapse\.dev)/`)
	// templating is that of Go, Jinja, ERB, ytt and envsubst.
	templating = regexp.MustCompile(`\{\{|\{%|<%|#@|\$\{`)
)

// addFromRepository takes the files that were found in folders.
func (f *Files) addFromRepository(paths []string) {
	patches := map[string]bool{}
	for _, path := range paths {
		if name := filepath.Base(path); strings.TrimSuffix(name, filepath.Ext(name)) == "kustomization" {
			f.overlays[filepath.Dir(path)] = true
			for _, patch := range patchesOf(path) {
				patches[filepath.Join(filepath.Dir(path), patch)] = true
			}
		}
	}
	for _, path := range paths {
		text, err := readText(path)
		if err != nil && !errors.Is(err, manifest.ErrTooLarge) {
			f.take(path, nil, err)
			continue
		}
		var objects []*manifest.Object
		if f.inFolder[path] = true; err == nil {
			objects, err = manifest.Parse(path, text)
		}
		if templating.Match(text) && isInTemplates(path) || err == nil && patches[path] || !isManifest(text, objects, err) {
			f.passedOver[path] = true
		} else {
			f.take(path, objects, err)
		}
	}
}

// isManifest takes what came of parsing the text. A file that does not parse counts if it was plainly meant for lapse.
func isManifest(text []byte, objects []*manifest.Object, err error) bool {
	if err != nil {
		return policyKind.Match(text) || ownKey.Match(text) && !templating.Match(text)
	}
	return len(objects) > 0 && (policyKind.Match(text) || ownKey.Match(text)) ||
		slices.ContainsFunc(objects, func(object *manifest.Object) bool { return object.GetAPIVersion() != "" && object.GetKind() != "" })
}

// isInTemplates reports whether the file is below the folder templates of a Helm chart.
func isInTemplates(path string) bool {
	path, err := filepath.Abs(path)
	for ; err == nil && path != filepath.Dir(path); path = filepath.Dir(path) {
		if filepath.Base(path) != "templates" {
			continue
		} else if _, err := os.Stat(filepath.Join(filepath.Dir(path), "Chart.yaml")); err == nil {
			return true
		}
	}
	return false
}

// patchesOf returns the files that a kustomization takes as patches. What cannot be read names none.
func patchesOf(path string) []string {
	var kustomization struct {
		Patches               []struct{ Path string }
		PatchesStrategicMerge []string
	}
	text, _ := readText(path)
	if _, err := manifest.Parse(path, text); err == nil { // that holds it to the limits
		_ = yaml.Unmarshal(text, &kustomization)
	}
	names := kustomization.PatchesStrategicMerge
	for _, patch := range kustomization.Patches {
		names = append(names, patch.Path)
	}
	return names
}

// inOtherOverlays reports whether two objects are for different builds of kustomize.
func (f *Files) inOtherOverlays(a, b *manifest.Object) bool {
	return filepath.Dir(a.File) != filepath.Dir(b.File) && (f.overlays[filepath.Dir(a.File)] || f.overlays[filepath.Dir(b.File)])
}
