package uses

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-lapse/lapse/decide"
)

// field is one that names an object.
type field struct {
	of   kind
	path []string
	// qualified is set if a namespace or a kind may stand beside the name.
	qualified bool
}

func named(of kind, paths ...string) (fields []field) {
	for _, path := range paths {
		fields = append(fields, field{of: of, path: strings.Split(path, ".")})
	}
	return fields
}

func qualified(of kind, paths ...string) []field {
	fields := named(of, paths...)
	for i := range fields {
		fields[i].qualified = true
	}
	return fields
}

// within returns the paths below each of the prefixes, which have a space between them.
func within(prefixes string, paths ...string) (all []string) {
	for prefix := range strings.FieldsSeq(prefixes) {
		for _, path := range paths {
			all = append(all, prefix+"."+path)
		}
	}
	return all
}

const (
	containerLists = "containers initContainers ephemeralContainers"
	// inTreeVolumes are the volume types, of a Pod and of a PersistentVolume, that have a secretRef.
	inTreeVolumes = "cephfs cinder flexVolume iscsi rbd scaleIO storageos"
	dataSources   = "dataSource dataSourceRef"
)

// podFields are those of a Pod's spec.
var podFields = slices.Concat(
	named(configMap, within(containerLists, "env.valueFrom.configMapKeyRef.name", "envFrom.configMapRef.name")...),
	named(secret, within(containerLists, "env.valueFrom.secretKeyRef.name", "envFrom.secretRef.name")...),
	named(configMap, "volumes.configMap.name", "volumes.projected.sources.configMap.name"),
	named(secret, "imagePullSecrets.name", "volumes.secret.secretName", "volumes.projected.sources.secret.name", "volumes.csi.nodePublishSecretRef.name", "volumes.azureFile.secretName"),
	named(secret, within("volumes", within(inTreeVolumes, "secretRef.name")...)...),
	named(claim, "volumes.persistentVolumeClaim.claimName"),
	qualified(claim, within("volumes.ephemeral.volumeClaimTemplate.spec", within(dataSources, "name")...)...),
)

// podParts adds what template reads, of a Pod or of the template at the path.
func podParts(parts decide.Parts, at ...string) decide.Parts {
	if len(at) > 0 {
		parts = parts.With(slices.Concat(at, []string{"metadata", "annotations"})...)
	}
	spec := slices.Concat(at, []string{"spec"})
	parts = fieldParts(parts, spec, podFields)
	for _, path := range append(within(containerLists, "command", "args", "env.name", "env.value"), "volumes.name") {
		parts = parts.With(slices.Concat(spec, strings.Split(path, "."))...)
	}
	return parts
}

func fieldParts(parts decide.Parts, at []string, fields []field) decide.Parts {
	for _, each := range fields {
		path := each.path
		if each.qualified {
			path = path[:len(path)-1]
		}
		parts = parts.With(slices.Concat(at, path)...)
	}
	return parts
}

func (r *reading) fields(content map[string]any, fields []field) {
	for _, each := range fields {
		last := len(each.path) - 1
		eachAt(content, each.path[:last], func(parent map[string]any) {
			namespace := r.meta.Namespace
			if each.qualified {
				if of := textIn(parent, "kind"); each.of == claim && of != "PersistentVolumeClaim" {
					return
				} else if other := textIn(parent, "namespace") + textIn(parent, "secretNamespace"); other != "" {
					namespace = other
				}
			}
			r.add(each.of, namespace, textIn(parent, each.path[last]))
		})
	}
}

// template reads a Pod, or the template of one.
func (r *reading) template(template map[string]any) {
	eachAt(template, []string{"metadata", "annotations"}, func(annotations map[string]any) {
		texts := make(map[string]string, len(annotations))
		for key := range annotations {
			texts[key] = textIn(annotations, key)
		}
		r.annotations(texts, false)
	})
	eachAt(template, []string{"spec"}, func(spec map[string]any) {
		r.fields(spec, podFields)
		for list := range strings.FieldsSeq(containerLists) {
			eachAt(spec, []string{list}, r.container)
		}
	})
}

// ephemeralClaims adds those that Kubernetes makes for a Pod.
func (r *reading) ephemeralClaims(pod map[string]any) {
	eachAt(pod, []string{"spec", "volumes"}, func(volume map[string]any) {
		if volume["ephemeral"] != nil {
			r.add(claim, r.meta.Namespace, r.meta.Name+"-"+textIn(volume, "name"))
		}
	})
}

// container reads its arguments and its environment. A name in them also counts in each namespace that they give, as
// in --namespace=other, or NAMESPACE=other with --config=$(NAMESPACE)/name.
func (r *reading) container(container map[string]any) {
	namespaces, values, variables := []string{r.meta.Namespace}, append(textsOf(container["command"]), textsOf(container["args"])...), map[string]string{}
	eachAt(container, []string{"env"}, func(variable map[string]any) {
		name, value := textIn(variable, "name"), textIn(variable, "value")
		if value == "" {
			return
		} else if values, variables[name] = append(values, value), value; saysNamespace(name) {
			namespaces = withNamespace(namespaces, value)
		}
	})
	var flag string
	for _, value := range values {
		for word := range strings.FieldsFuncSeq(value, func(c rune) bool { return !inWord(c) && c != ',' }) {
			if strings.HasPrefix(flag, "-") && saysNamespace(flag) {
				namespaces = withNamespace(namespaces, cmp.Or(shortValue(variables[word]), word))
			}
			flag = word
		}
		if !strings.Contains(value, "$") {
			continue
		}
		for _, found := range variableBeforeSlash.FindAllStringSubmatch(value, -1) {
			namespaces = withNamespace(namespaces, shortValue(variables[found[1]]))
		}
	}
	for _, value := range values {
		r.words(value, namespaces...)
	}
}

var variableBeforeSlash = regexp.MustCompile(`\$[({]?(\w+)[)}]?/`)

// shortValue leaves out what is too long for a few namespaces, as a variable can be used any number of times.
func shortValue(value string) string {
	if len(value) > maxNamespaces*validation.DNS1123LabelMaxLength {
		return ""
	}
	return value
}
