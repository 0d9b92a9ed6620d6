package rig

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

// A tenant is a Namespace whose Pods use half of its ConfigMaps. Each Pod mounts one of its own, takes its environment
// from one that its replicas share, and reads a key of one and names another in an argument, as all the others do.
const (
	TenantPrefix     = "bench-tenant-"
	TenantConfigMaps = 100
	TenantPods       = 40
	TenantUsed       = byArgument + 1

	replicas = 5
	// These are the numbers of the ConfigMaps, after those that are mounted.
	firstShared = TenantPods
	byKey       = firstShared + TenantPods/replicas
	byArgument  = byKey + 1
)

// CreateTenants is only for the sandbox.
func (s *Site) CreateTenants(ctx context.Context, count int) error {
	tenant := func(i int) string { return fmt.Sprint(TenantPrefix, i%count) }
	named := func(name string) Batch {
		return Batch{Name: name, Subject: Watched, Deadline: func(int) time.Time { return time.Time{} }}
	}
	settings, workers := named("settings"), named("worker")
	err := s.createEach(ctx, Namespaces(), count, func(ctx context.Context, i int) error {
		return failure(s.clientset.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: s.own(tenant(i))}, metav1.CreateOptions{}))
	})
	if err != nil {
		return err
	}
	// No name comes twice, so lapse cannot share what it keeps of one tenant with the next.
	err = s.createEach(ctx, ConfigMaps(), count*TenantConfigMaps, func(ctx context.Context, i int) error {
		return s.createConfigMap(ctx, tenant(i), settings.meta(i), strings.Repeat("x", fillerBytes))
	})
	if err != nil {
		return err
	}
	return s.createEach(ctx, Pods(), count*TenantPods, func(ctx context.Context, i int) error {
		spec := tenantPodSpec(i/count, func(number int) string { return settings.objectName(number*count + i%count) })
		return s.createFinishedPod(ctx, tenant(i), &corev1.Pod{ObjectMeta: workers.meta(i), Spec: spec}, metav1.Now())
	})
}

// tenantPodSpec has a different word in each variable, as lapse must remember every word that could be a name.
func tenantPodSpec(number int, configMap func(number int) string) corev1.PodSpec {
	named := func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }
	spec, workload := podSpec(), number/replicas
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for _, each := range containers {
			for i := range each.Env {
				each.Env[i].Value = fmt.Sprintf("value-%d-for-%s-of-workload-%d", i, each.Name, workload)
			}
		}
	}
	spec.ImagePullSecrets = []corev1.LocalObjectReference{named("registry")}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "settings", VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: named(configMap(number))},
	}})
	build := &spec.Containers[0]
	build.Args = []string{"--settings=" + configMap(byArgument)}
	build.VolumeMounts = append(build.VolumeMounts, corev1.VolumeMount{Name: "settings", MountPath: "/settings"})
	build.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: named(configMap(firstShared + workload))}}}
	build.Env = append(build.Env, corev1.EnvVar{Name: "DATA", ValueFrom: &corev1.EnvVarSource{
		ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: named(configMap(byKey)), Key: "data"},
	}})
	return spec
}

// DownloadTenants is Download for the metadata of all ConfigMaps and the bodies of all Pods, at the same time.
func (s *Site) DownloadTenants(ctx context.Context) (seconds float64, err error) {
	if err := s.EnsureAccount(ctx); err != nil {
		return 0, err
	}
	var configMaps, pods float64
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		configMaps, err = s.download(ctx, metav1.NamespaceAll, ConfigMaps(), false)
		return err
	})
	group.Go(func() (err error) {
		pods, err = s.download(ctx, metav1.NamespaceAll, Pods(), true)
		return err
	})
	err = group.Wait()
	return max(configMaps, pods), err
}

// StoredClocks returns the bytes of data that a lapse with its home in the run's Namespace has stored there, or 0.
func (s *Site) StoredClocks(ctx context.Context) (size int, err error) {
	stored, err := s.clientset.CoreV1().ConfigMaps(s.Namespace).Get(ctx, decide.ClocksConfigMap, metav1.GetOptions{})
	if err != nil {
		return 0, ignoreGone(err)
	}
	for _, table := range stored.BinaryData {
		size += len(table)
	}
	return size, nil
}
