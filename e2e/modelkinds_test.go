package e2e

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// modelKind is a resource that the model writes and the oracle watches.
type modelKind struct {
	schema.GroupVersionResource
	kind       string
	namespaced bool
	// body is the least that an object needs beside its metadata.
	body string
}

func newModelKind(group, resource, kind string, namespaced bool, body string) *modelKind {
	return &modelKind{schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}, kind, namespaced, body}
}

const modelStorage = "accessModes: [ReadWriteOnce], storageClassName: none"

var (
	modelConfigMaps     = newModelKind("", "configmaps", "ConfigMap", true, "")
	modelSecrets        = newModelKind("", "secrets", "Secret", true, "")
	modelWidgets        = newModelKind("teams.example.com", "widgets", "Widget", true, "")
	modelClusterWidgets = newModelKind("sites.example.com", "widgets", "Widget", false, "")
	modelClusterRoles   = newModelKind("rbac.authorization.k8s.io", "clusterroles", "ClusterRole", false, "")
	modelNamespaceKind  = newModelKind("", "namespaces", "Namespace", false, "")
	modelPods           = newModelKind("", "pods", "Pod", true, "spec: {"+containers+"}")
	modelDeployments    = newModelKind("apps", "deployments", "Deployment", true, modelWorkloadSpec("Deployment", containers))
	modelJobs           = newModelKind("batch", "jobs", "Job", true, modelWorkloadSpec("Job", containers))
	modelCronJobs       = newModelKind("batch", "cronjobs", "CronJob", true, modelWorkloadSpec("CronJob", containers))
	modelClaims         = newModelKind("", "persistentvolumeclaims", "PersistentVolumeClaim", true, modelClaimSpec(""))
	modelVolumes        = newModelKind("", "persistentvolumes", "PersistentVolume", false, modelVolumeSpec("Retain", "null"))
	modelPolicies       = &modelKind{schema.FromAPIVersionAndKind(policyVersion, "").GroupVersion().WithResource("expirypolicies"),
		"ExpiryPolicy", true, spec(doomedConfigMaps, "expire: {after: 1h}")}

	modelExpiringKinds = []*modelKind{modelConfigMaps, modelSecrets, modelWidgets, modelClusterWidgets, modelClusterRoles, modelNamespaceKind, modelClaims}
	modelStockKinds    = []*modelKind{modelConfigMaps, modelSecrets, modelClaims}
	modelRunKinds      = []*modelKind{modelJobs, modelPods, modelWidgets}
	modelKinds         = append([]*modelKind{modelPods, modelDeployments, modelJobs, modelCronJobs, modelVolumes, modelPolicies}, modelExpiringKinds...)
)

// modelWorkloadSpec wraps the fields of a Pod's spec. No controller makes anything of the result, so all uses are the model's own.
func modelWorkloadSpec(kind, pod string) string {
	once := "template: {spec: {restartPolicy: Never, " + pod + "}}"
	return "spec: {" + map[string]string{
		"Pod":        pod,
		"Deployment": "replicas: 0, paused: true, selector: {matchLabels: {app: none}}, template: {metadata: {labels: {app: none}}, spec: {" + pod + "}}",
		"Job":        "managedBy: example.com/test, " + once,
		"CronJob":    `schedule: "@yearly", suspend: true, jobTemplate: {spec: {` + once + "}}",
	}[kind] + "}"
}

func modelClaimSpec(volume string) string {
	return "spec: {" + modelStorage + `, resources: {requests: {storage: 1Gi}}, volumeName: "` + volume + `"}`
}

func modelVolumeSpec(reclaim, claimRef string) string {
	return "spec: {" + modelStorage + ", capacity: {storage: 1Gi}, csi: {driver: none.example.com, volumeHandle: none}, " +
		"persistentVolumeReclaimPolicy: " + reclaim + ", claimRef: " + claimRef + "}"
}

func (k *modelKind) String() string { return k.GroupResource().String() }

func (k *modelKind) custom() bool { return k == modelWidgets || k == modelClusterWidgets }

// modelTarget reads the path of a request. The kind is nil for any but the model's.
func modelTarget(path string) (kind *modelKind, namespace, name string) {
	group, parts := "", strings.Split(strings.Trim(path, "/"), "/")
	switch {
	case len(parts) > 2 && parts[0] == "api":
		parts = parts[2:]
	case len(parts) > 3 && parts[0] == "apis":
		group, parts = parts[1], parts[3:]
	default:
		return nil, "", ""
	}
	if len(parts) > 2 && parts[0] == "namespaces" {
		namespace, parts = parts[1], parts[2:]
	}
	if len(parts) > 1 {
		name = parts[1]
	}
	if i := slices.IndexFunc(modelKinds, func(k *modelKind) bool { return k.Group == group && k.Resource == parts[0] }); i >= 0 {
		kind = modelKinds[i]
	}
	return kind, namespace, name
}
