package rig

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PodLife is how long before its deadline a Pod has finished.
const PodLife = 1000 * time.Hour

// Pods have finished, and are like those of a CI system: about 10 kB of JSON with their status and managedFields.
// They are only for the sandbox, where no kubelet runs them.
func Pods() Kind { return Kind{corev1.SchemeGroupVersion.WithResource("pods"), 2, (*Site).createPod} }

func (s *Site) createPod(ctx context.Context, meta metav1.ObjectMeta, _ Subject, deadline time.Time) error {
	return s.createFinishedPod(ctx, s.Namespace, &corev1.Pod{ObjectMeta: meta, Spec: podSpec()}, metav1.NewTime(deadline.Add(-PodLife)))
}

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, InitContainers: []corev1.Container{container("clone")}, Containers: []corev1.Container{container("build"), container("helper")},
		Volumes: []corev1.Volume{{Name: "work", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
	}
}

func (s *Site) createFinishedPod(ctx context.Context, namespace string, pod *corev1.Pod, finished metav1.Time) error {
	pods := s.clientset.CoreV1().Pods(namespace)
	pod, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	pod.Status.Phase, pod.Status.StartTime, pod.Status.HostIP, pod.Status.PodIP = corev1.PodSucceeded, &finished, "192.0.2.1", "192.0.2.2"
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, Reason: "PodCompleted", LastTransitionTime: finished})
	}
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{ended("clone", finished)}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{ended("build", finished), ended("helper", finished)}
	return failure(pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{FieldManager: "kubelet"}))
}

const image = "registry.example/ci/runner"

func container(name string) corev1.Container {
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("1Gi")}
	made := corev1.Container{
		Name: name, Image: image + ":1.2.3", Command: []string{"sh", "-c", "make " + name},
		Resources: corev1.ResourceRequirements{Requests: size, Limits: size}, VolumeMounts: []corev1.VolumeMount{{Name: "work", MountPath: "/work"}},
	}
	for i := range 8 {
		made.Env = append(made.Env, corev1.EnvVar{Name: fmt.Sprint("CI_SETTING_", i), Value: strings.Repeat("x", 32)})
	}
	return made
}

func ended(name string, at metav1.Time) corev1.ContainerStatus {
	digest := strings.Repeat("0123456789abcdef", 4)
	return corev1.ContainerStatus{
		Name: name, Image: image + ":1.2.3", ImageID: image + "@sha256:" + digest, ContainerID: "containerd://" + digest,
		State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: at, FinishedAt: at, ContainerID: "containerd://" + digest}},
	}
}
