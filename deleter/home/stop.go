package home

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

// publish writes the settings, and brings the annotation's stop to its next state.
//
// While it is on, lapse owns the annotation too, so that no tool strips it as stray, and keeps a copy in the ConfigMap
// that no tool deploys. The mark beside the annotation comes before the copy and goes after it: a copy without the
// mark then always means that the ConfigMap was replaced.
func (k *Keeper) publish(ctx context.Context) error {
	stop, current := k.config.Cluster.Stop()
	if !current { // a write now could put back a stop that has been released
		return apierrors.NewConflict(schema.GroupResource{Resource: "configmaps"}, decide.OwnConfigMap, nil)
	}
	own := k.configMap(decide.OwnConfigMap).WithData(k.config.Settings())
	if k.config.Cluster.Member() {
		own.WithLabels(map[string]string{decide.InstallLabel: decide.OwnConfigMap})
	}
	if stop.Own != nil {
		own.WithResourceVersion(stop.Own.ResourceVersion)
	}
	if !stop.Annotated() {
		if stop.Since() != "" && !k.dropCopy(ctx, stop) {
			own.WithAnnotations(map[string]string{decide.PausedSinceAnnotation: stop.Since()})
			defer k.config.Republish.Send()
		}
		_, err := k.apply(ctx, own)
		return err
	}
	labels, annotations := stop.Keys()
	since := cmp.Or(stop.Since(), stop.Copy(), k.config.Clock.Now().UTC().Format(time.RFC3339))
	own.WithLabels(labels).WithAnnotations(annotations).WithAnnotations(map[string]string{decide.PausedSinceAnnotation: since})
	_, err := k.apply(ctx, own)
	if err == nil && stop.Copy() == "" {
		_, err = k.apply(ctx, k.configMap(decide.PauseConfigMap).WithData(map[string]string{decide.PauseAnnotationKey: since}))
	}
	return err
}

// dropCopy reports whether the copy is gone, and the watch has shown that.
func (k *Keeper) dropCopy(ctx context.Context, stop decide.Stop) bool {
	written, err := k.apply(ctx, k.configMap(decide.PauseConfigMap))
	if err != nil {
		return apierrors.IsForbidden(err) && stop.Copy() == ""
	}
	return stop.Pause != nil && stop.Pause.ResourceVersion == written.ResourceVersion
}
