package restore

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// giveUpRefused takes out of a Service each address and port that the error refuses, and reports whether there was one.
func giveUpRefused(p *piece, service *unstructured.Unstructured, err error) (changed bool) {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	spec, _ := service.Object["spec"].(map[string]any)
	giveUp := func(from map[string]any, what string, fields ...string) {
		if slices.ContainsFunc(fields, func(name string) bool { return from[name] != nil }) {
			p.note("its %s %v is taken or out of range, so it has a new one", what, from[fields[0]])
			changed = true
		}
		for _, name := range fields {
			delete(from, name)
		}
	}
	// A port for health checks that is taken is an internal error, with no field.
	if strings.Contains(refusal.Error(), "HealthCheck") || strings.Contains(refusal.Error(), "healthCheckNodePort") {
		giveUp(spec, "port for health checks", "healthCheckNodePort")
	}
	if !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil {
		return changed
	}
	for _, cause := range refusal.ErrStatus.Details.Causes {
		if strings.HasPrefix(cause.Field, "spec.ipFamil") {
			giveUp(spec, "IP family", "ipFamilies", "ipFamilyPolicy")
		}
		if (strings.HasPrefix(cause.Field, "spec.clusterIP") || strings.HasPrefix(cause.Field, "spec.ipFamil")) && spec["clusterIP"] != corev1.ClusterIPNone {
			giveUp(spec, "address", "clusterIP", "clusterIPs")
		}
		for i, port := range mappings(service, "spec", "ports") {
			if cause.Field == fmt.Sprintf("spec.ports[%d].nodePort", i) {
				giveUp(port, "node port", "nodePort")
			}
		}
	}
	return changed
}
