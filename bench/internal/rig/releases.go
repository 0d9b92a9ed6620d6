package rig

import (
	"context"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
)

const (
	// Revisions is the history that Helm keeps by default.
	Revisions           = 10
	releasesInNamespace = 100
	recordBytes         = 2000
)

// CreateReleases is only for the sandbox. The records have Helm's labels and a TTL, and a body that nothing may read.
func (s *Site) CreateReleases(ctx context.Context, count int) error {
	namespace := func(release int) string { return fmt.Sprint(TenantPrefix, release/releasesInNamespace) }
	err := s.createEach(ctx, Namespaces(), (count+releasesInNamespace-1)/releasesInNamespace, func(ctx context.Context, i int) error {
		return failure(s.clientset.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: s.own(namespace(i * releasesInNamespace))}, metav1.CreateOptions{}))
	})
	if err != nil {
		return err
	}
	return s.createEach(ctx, Kind{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("secrets")}, count*Revisions, func(ctx context.Context, i int) error {
		revision, status := helm.Revision{Release: fmt.Sprintf("preview-of-pull-request-%05d", i%count), Number: int32(1 + i/count)}, "superseded"
		if revision.Number == Revisions {
			status = "deployed"
		}
		return failure(s.clientset.CoreV1().Secrets(namespace(i%count)).Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: revision.RecordName(), Labels: map[string]string{
				"owner": "helm", "name": revision.Release, "version": fmt.Sprint(revision.Number), "status": status,
				"modifiedAt": strconv.FormatInt(time.Now().Unix(), 10), decide.TTLLabel: "30d",
			}},
			Type: "helm.sh/release.v1", Data: map[string][]byte{"release": make([]byte, recordBytes)},
		}, metav1.CreateOptions{FieldManager: "Helm"}))
	})
}
