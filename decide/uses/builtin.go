package uses

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kube-lapse/lapse/decide"
)

// holding says where the objects of one of Kubernetes' own resources name others, beside their annotations.
type holding struct {
	fields []field
	// template is the path of a Pod template.
	template []string
	// more reads what is no plain field, from the paths in moreOf.
	more   func(*reading, map[string]any)
	moreOf []string
}

var (
	inSpec     = []string{"spec", "template"}
	parameters = qualified(anyKind, "spec.paramRef.name")
)

// builtIn has every resource of Kubernetes' own that can hold a use.
var builtIn = map[string]holding{
	"pods":                     {more: (*reading).pod},
	"podtemplates":             {template: []string{"template"}},
	"replicationcontrollers":   {template: inSpec},
	"deployments.apps":         {template: inSpec},
	"replicasets.apps":         {template: inSpec},
	"daemonsets.apps":          {template: inSpec},
	"jobs.batch":               {template: inSpec},
	"cronjobs.batch":           {template: []string{"spec", "jobTemplate", "spec", "template"}},
	"controllerrevisions.apps": {more: (*reading).revision, moreOf: []string{"data"}},
	"statefulsets.apps": {
		template: inSpec, fields: qualified(claim, within("spec.volumeClaimTemplates.spec", within(dataSources, "name")...)...),
		more: (*reading).claimStems, moreOf: []string{"spec.volumeClaimTemplates.metadata.name"},
	},

	// These two hold no use but that of an owner.
	"configmaps": {}, "secrets": {},

	"services": {},
	"ingresses.networking.k8s.io": {fields: slices.Concat(named(secret, "spec.tls.secretName"), named(anyKind, within("spec.defaultBackend spec.rules.http.paths.backend", "resource.name")...)),
		more: func(r *reading, _ map[string]any) { r.annotations(r.meta.Annotations, true) }},
	"ingressclasses.networking.k8s.io": {fields: qualified(anyKind, "spec.parameters.name")},
	"serviceaccounts":                  {fields: slices.Concat(qualified(secret, "secrets.name"), named(secret, "imagePullSecrets.name"))},
	"nodes":                            {fields: qualified(configMap, "spec.configSource.configMap.name")},

	"roles.rbac.authorization.k8s.io":        {more: (*reading).role, moreOf: []string{"rules"}},
	"clusterroles.rbac.authorization.k8s.io": {more: (*reading).role, moreOf: []string{"rules", "aggregationRule"}},

	"persistentvolumeclaims": {fields: qualified(claim, within("spec", within(dataSources, "name")...)...), more: (*reading).offerParameters},
	"persistentvolumes": {more: (*reading).offerParameters, fields: qualified(secret, within("spec", slices.Concat(
		within("csi", within("controllerPublishSecretRef controllerExpandSecretRef nodeStageSecretRef nodePublishSecretRef nodeExpandSecretRef", "name")...),
		within(inTreeVolumes, "secretRef.name"), []string{"azureFile.secretName"})...)...)},
	"storageclasses.storage.k8s.io": {more: (*reading).class, moreOf: []string{"parameters"}},

	"mutatingwebhookconfigurations.admissionregistration.k8s.io":     {},
	"validatingwebhookconfigurations.admissionregistration.k8s.io":   {},
	"mutatingadmissionpolicybindings.admissionregistration.k8s.io":   {fields: parameters},
	"validatingadmissionpolicybindings.admissionregistration.k8s.io": {fields: parameters},
	"customresourcedefinitions.apiextensions.k8s.io":                 {},
	"apiservices.apiregistration.k8s.io":                             {},
}

// MayHold reports whether the resource's objects can use others.
func MayHold(resource *decide.Resource) bool {
	_, holds := builtIn[resource.String()]
	return holds || resource.Custom && GroupMayHold(resource.Group) && !isPolicies(resource)
}

// Parts returns all that Read needs of the body of the resource's objects. It is empty if their metadata is enough.
func Parts(resource *decide.Resource) decide.Parts {
	if resource.Custom {
		return nil
	}
	holds := builtIn[resource.String()]
	parts := fieldParts(decide.Parts{}, nil, holds.fields)
	if holds.template != nil || resource.IsPods() {
		parts = podParts(parts, holds.template...)
	}
	for _, path := range holds.moreOf {
		parts = parts.With(strings.Split(path, ".")...)
	}
	return parts
}

func (r *reading) builtIn(resource *decide.Resource, body map[string]any) {
	if of, canBeUsed := kindOf(resource); canBeUsed && of != claim {
		return
	}
	holds := builtIn[resource.String()]
	r.annotations(r.meta.Annotations, false)
	if r.fields(body, holds.fields); holds.template != nil {
		eachAt(body, holds.template, r.template)
	}
	if holds.more != nil {
		holds.more(r, body)
	}
}

// pod counts one that has finished too: its owner may make another like it.
func (r *reading) pod(body map[string]any) {
	r.template(body)
	r.ephemeralClaims(body)
}

// revision reads that of a StatefulSet or a DaemonSet as their template. An operator's may have anything.
func (r *reading) revision(body map[string]any) {
	isWorkloads := false
	eachAt(body, []string{"data", "spec", "template"}, func(template map[string]any) {
		r.template(template)
		eachAt(template, []string{"spec", "containers"}, func(map[string]any) { isWorkloads = true })
	})
	if !isWorkloads {
		r.values(body["data"], "", []string{r.meta.Namespace})
	}
}

// claimStems takes any ordinal, since scaling down leaves the claims.
func (r *reading) claimStems(body map[string]any) {
	eachAt(body, []string{"spec", "volumeClaimTemplates", "metadata"}, func(template map[string]any) {
		r.add(claimStem, r.meta.Namespace, textIn(template, "name")+"-"+r.meta.Name+"-")
	})
}

// role takes a right by name for a read through the API. lapse's own roles name what it is to delete, and an aggregated
// one only repeats others.
func (r *reading) role(body map[string]any) {
	if body["aggregationRule"] != nil || r.meta.Labels[decide.AggregationLabel] != "" || strings.HasPrefix(r.meta.Name, "lapse:") {
		return
	}
	eachAt(body, []string{"rules"}, func(rule map[string]any) {
		for _, resource := range slices.Compact(slices.Sorted(slices.Values(textsOf(rule["resources"])))) {
			if of, can := kindsByName[resource]; can || resource == "*" {
				for _, name := range textsOf(rule["resourceNames"]) {
					r.add(of, r.meta.Namespace, name)
				}
			}
		}
	})
}

func (r *reading) offerParameters(map[string]any) {
	r.add(parameter, "", r.meta.Name)
	r.add(parameter, "", r.meta.Namespace)
	for _, value := range r.meta.Annotations {
		if isName(value) {
			r.add(parameter, "", value)
		}
	}
}

var variable = regexp.MustCompile(`\$\{[^}]*\}`)

// class reads the parameters of a StorageClass or a VolumeSnapshotClass.
func (r *reading) class(body map[string]any) {
	values, _ := body["parameters"].(map[string]any)
	for key := range values {
		if !strings.Contains(strings.ToLower(key), "secret") || saysNamespace(key) {
			continue
		}
		found := pattern{variable.ReplaceAllString(textIn(values, key+"space"), "*"), variable.ReplaceAllString(textIn(values, key), "*")}
		if !isNamespace(found.namespace) {
			found.namespace = ""
		}
		if strings.Contains(found.name, "*") {
			r.patterns = append(r.patterns, found)
		} else {
			r.add(secret, found.namespace, found.name)
		}
	}
}
