package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kube-lapse/lapse/decide"
)

// maxReason is in characters. A longer one is cut, since nothing may keep the stop from being set.
const maxReason = 1024

// stopCommand is what pause and resume share.
type stopCommand struct {
	*cobra.Command
	kube       *kube
	configMaps coreclient.ConfigMapInterface
	stop       decide.Stop
}

func newStopCommand(command *cobra.Command, run func(*stopCommand, context.Context) error) *cobra.Command {
	c := &stopCommand{Command: command, kube: newKube(command).withController(command)}
	c.Args = cobra.NoArgs
	c.RunE = func(*cobra.Command, []string) error {
		// People write -n out of habit, and here it can only mean lapse's own.
		if c.Flags().Changed("namespace") && !c.Flags().Changed("lapse-namespace") {
			c.kube.home = *c.kube.Namespace
		}
		ctx, cancel := context.WithTimeout(c.Context(), connectTimeout)
		defer cancel()
		if err := c.read(ctx); err != nil {
			return err
		}
		return run(c, ctx)
	}
	return command
}

func newPauseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "pause [--reason TEXT]",
		Short: "Stop all deletion until \"lapse resume\"",
		Long: `Stop all deletion by one install of lapse, and record who did, when and why.
The stop outlasts restarts, upgrades and whatever a deploy tool does to the install. Only "lapse resume" ends it.`,
		Example: `  lapse pause --reason "a policy matches too much"`,
	}
	reason := command.Flags().String("reason", "", "why, for whoever finds the stop")
	return newStopCommand(command, func(c *stopCommand, ctx context.Context) error { return c.pause(ctx, *reason) })
}

func newResumeCommand() *cobra.Command {
	return newStopCommand(&cobra.Command{
		Use:     "resume",
		Short:   "End the emergency stop",
		Long:    `End the emergency stop, whether "lapse pause" or the annotation set it. All that is overdue then goes at once.`,
		Example: "  lapse plan -A\n  lapse resume",
	}, (*stopCommand).resume)
}

func (c *stopCommand) read(ctx context.Context) (err error) {
	if c.configMaps, c.stop.Namespace, err = c.kube.homeConfigMaps(); err != nil {
		return err
	}
	if own, err := c.configMaps.Get(ctx, decide.OwnConfigMap, metav1.GetOptions{}); err == nil {
		c.stop = c.stop.WithOwn(own)
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	if pause, err := c.configMaps.Get(ctx, decide.PauseConfigMap, metav1.GetOptions{}); err == nil {
		c.stop.Pause = pause
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	if c.stop.Own == nil && c.stop.Pause == nil {
		return fmt.Errorf("no lapse has its ConfigMap in the namespace %q: name the install's with --lapse-namespace; one without POD_NAMESPACE has no stop", c.stop.Namespace)
	}
	return nil
}

func (c *stopCommand) pause(ctx context.Context, reason string) error {
	if c.stop.Commanded() && reason == "" {
		return c.say("lapse is paused already: " + c.stop.Veto().Detail)
	}
	record := coreapply.ConfigMap(decide.PauseConfigMap, c.stop.Namespace).WithData(map[string]string{
		decide.PauseKey: "true", decide.PauseByKey: c.user(ctx), decide.PauseAtKey: c.kube.now().UTC().Format(time.RFC3339),
		decide.PauseReasonKey: fmt.Sprintf("%.*s", maxReason, reason),
	})
	pause, err := c.configMaps.Apply(ctx, record, metav1.ApplyOptions{FieldManager: decide.CommandManager, Force: true})
	if err != nil {
		return fmt.Errorf("lapse is not paused: %w", err)
	}
	// A controller whose Role lacks the other ConfigMap sees only this.
	if err := c.patch(ctx, decide.OwnConfigMap, `{"metadata": {"annotations": {%q: "true"}}}`, decide.PausedAnnotation); err != nil {
		printNotes(c.Command, []string{"the annotation " + decide.PausedAnnotation + " is not set as well: " + err.Error()})
	}
	c.stop.Pause = pause
	return c.say("lapse is paused: " + c.stop.Veto().Detail)
}

// user returns the name by which the API server knows the caller. Not knowing must not keep the stop from being set.
func (c *stopCommand) user(ctx context.Context) (name string) {
	if config, err := c.kube.rest(); err == nil {
		if client, err := authenticationclient.NewForConfig(config); err == nil {
			if review, err := client.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{}); err == nil {
				name = review.Status.UserInfo.Username
			}
		}
	}
	return cmp.Or(name, "an unknown user")
}

func (c *stopCommand) resume(ctx context.Context) error {
	if c.stop.Veto().Reason == "" {
		return c.say("lapse is not paused")
	}
	// In this order, a failure half-way leaves the stop on.
	err := c.patch(ctx, decide.OwnConfigMap, `{"metadata": {"labels": {%q: null}, "annotations": {%[1]q: null}}}`, decide.PausedAnnotation)
	if err == nil {
		err = c.patch(ctx, decide.PauseConfigMap, `{"data": null}`)
	}
	if err != nil {
		return fmt.Errorf("lapse may still be paused: %w", err)
	}
	return c.say("lapse is resumed, and deletes what is overdue now")
}

// patch passes over a ConfigMap that does not exist.
func (c *stopCommand) patch(ctx context.Context, name, format string, values ...any) error {
	_, err := c.configMaps.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, format, values...), metav1.PatchOptions{FieldManager: decide.CommandManager})
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return nil
	}
	return err
}

func (c *stopCommand) say(text string) error {
	_, err := fmt.Fprintln(c.OutOrStdout(), decide.Printable(text))
	return err
}
