// Package stop sets and ends the emergency stop, with the user's credentials.
package stop

import (
	"cmp"
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/decide"
)

// maxReason is in characters. A longer one is cut, since nothing may keep the stop from being set.
const maxReason = 1024

// Switch is the stop of one install, as it was read.
type Switch struct {
	config     *rest.Config
	configMaps coreclient.ConfigMapInterface
	stop       decide.Stop
}

// Read takes lapse's own namespace.
func Read(ctx context.Context, config *rest.Config, home string) (*Switch, error) {
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	s := &Switch{config, client.ConfigMaps(home), decide.Stop{Namespace: home}}
	if own, err := s.configMaps.Get(ctx, decide.OwnConfigMap, metav1.GetOptions{}); err == nil {
		s.stop = s.stop.WithOwn(own)
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}
	if pause, err := s.configMaps.Get(ctx, decide.PauseConfigMap, metav1.GetOptions{}); err == nil {
		s.stop.Pause = pause
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}
	if s.stop.Own == nil && s.stop.Pause == nil {
		return nil, fmt.Errorf("no lapse has its ConfigMap in the namespace %q: name the install's with --lapse-namespace; one without POD_NAMESPACE has no stop", home)
	}
	return s, nil
}

// Pause returns what to tell the user, and any notes.
func (s *Switch) Pause(ctx context.Context, reason string, now time.Time) (outcome string, notes []string, err error) {
	if s.stop.Commanded() && reason == "" {
		return "lapse is paused already: " + s.stop.Veto().Detail, nil, nil
	}
	record := coreapply.ConfigMap(decide.PauseConfigMap, s.stop.Namespace).WithData(map[string]string{
		decide.PauseKey: "true", decide.PauseByKey: User(ctx, s.config), decide.PauseAtKey: now.UTC().Format(time.RFC3339),
		decide.PauseReasonKey: fmt.Sprintf("%.*s", maxReason, reason),
	})
	if s.stop.Pause, err = s.configMaps.Apply(ctx, record, metav1.ApplyOptions{FieldManager: decide.CommandManager, Force: true}); err != nil {
		return "", nil, fmt.Errorf("lapse is not paused: %w", err)
	}
	// A controller whose Role lacks the other ConfigMap sees only this.
	if err := s.patch(ctx, decide.OwnConfigMap, `{"metadata": {"annotations": {%q: "true"}}}`, decide.PausedAnnotation); err != nil {
		notes = []string{"the annotation " + decide.PausedAnnotation + " is not set as well: " + err.Error()}
	}
	return "lapse is paused: " + s.stop.Veto().Detail, notes, nil
}

// User returns the name by which the API server knows the caller. Not knowing must not keep the stop from being set.
func User(ctx context.Context, config *rest.Config) (name string) {
	if client, err := authenticationclient.NewForConfig(config); err == nil {
		if review, err := client.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{}); err == nil {
			name = review.Status.UserInfo.Username
		}
	}
	return cmp.Or(name, "an unknown user")
}

// Resume returns what to tell the user.
func (s *Switch) Resume(ctx context.Context) (outcome string, err error) {
	if s.stop.Veto().Reason == "" {
		return "lapse is not paused", nil
	}
	// In this order, a failure half-way leaves the stop on.
	if err = s.patch(ctx, decide.OwnConfigMap, `{"metadata": {"labels": {%q: null}, "annotations": {%[1]q: null}}}`, decide.PausedAnnotation); err == nil {
		err = s.patch(ctx, decide.PauseConfigMap, `{"data": null}`)
	}
	if err != nil {
		return "", fmt.Errorf("lapse may still be paused: %w", err)
	}
	return "lapse is resumed, and deletes what is overdue now", nil
}

// patch passes over a ConfigMap that does not exist.
func (s *Switch) patch(ctx context.Context, name, format string, values ...any) error {
	_, err := s.configMaps.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, format, values...), metav1.PatchOptions{FieldManager: decide.CommandManager})
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return nil
	}
	return err
}
