package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/expiry"
)

// admitted is a policy that has passed.
type admitted struct {
	warnings []string
	// rule is nil unless the policy is one of lapse's own kinds, and is about to run.
	rule       *decide.Rule
	namespaces []string
	author     *author
}

func (s *Server) validate(ctx context.Context, request *admissionv1.AdmissionRequest) (passed admitted, err error) {
	var written, old unstructured.Unstructured
	if err := written.UnmarshalJSON(request.Object.Raw); err != nil {
		return passed, fmt.Errorf("the policy cannot be read: %w", err)
	}
	if request.Operation == admissionv1.Update && old.UnmarshalJSON(request.OldObject.Raw) == nil && atMostStops(old, written) {
		return passed, nil
	}
	compiled, err := s.config.Compiler.Compile(written.Object, nil)
	if err != nil {
		return passed, err
	}
	if err := cmp.Or(checkAppliedNulls(old, written), compiled.Inadmissible); err != nil {
		return passed, err
	}
	served, err := s.config.Cluster.Resources(ctx)
	if err != nil {
		return passed, fmt.Errorf("the policy cannot be checked now, so try again: %w", err)
	}
	rule, err := compiled.Rule(served)
	if err != nil {
		return passed, err
	}
	passed = admitted{warnings: rule.Notes, namespaces: compiled.Namespaces(), author: s.newAuthor(request.UserInfo)}
	if err := passed.author.check(ctx, compiled, rule); err != nil {
		return admitted{}, err
	}
	if rule.Namespace != "" && !s.config.Scope.HasNamespace(rule.Namespace) {
		return admitted{warnings: []string{fmt.Sprintf("this lapse will not run the policy, as its --namespaces leaves out %q", rule.Namespace)}}, nil
	}
	if written.GroupVersionKind().Group == v1alpha1.Group && !compiled.Suspended {
		// A change to an object restarts its duration only under a policy that is older than the change.
		passed.rule, rule.Policy = rule, decide.NewDocument(&decide.Resource{}, &metav1.ObjectMeta{UID: written.GetUID(), CreationTimestamp: written.GetCreationTimestamp()}, nil)
	}
	warnings, err := s.checkController(ctx, rule)
	passed.warnings = slices.Concat(passed.warnings, s.config.Guards.Notes(rule, compiled.Namespaces()), warnings)
	return passed, err
}

// checkAppliedNulls looks at the file that kubectl apply has read. kubectl drops its nulls from the object that it
// sends, but not from its copy in an annotation.
func checkAppliedNulls(old, written unstructured.Unstructured) error {
	text := written.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
	var applied map[string]any
	if written.GroupVersionKind().Group != v1alpha1.Group || text == old.GetAnnotations()[corev1.LastAppliedConfigAnnotation] {
		return nil
	}
	_ = json.Unmarshal([]byte(text), &applied) // what is no JSON is not kubectl's
	return expiry.CheckNulls(applied)
}

// atMostStops reports whether the spec is unchanged or only gains suspend or dryRun, and no switch is turned off. Stopping a
// policy and taking off its finalizers must work even when the policy no longer passes.
func atMostStops(old, written unstructured.Unstructured) bool {
	if was, is := decide.ReadSwitches(old.GetAnnotations()), decide.ReadSwitches(written.GetAnnotations()); was.Suspend && !is.Suspend || was.DryRun && !is.DryRun {
		return false
	}
	before, _, _ := unstructured.NestedMap(old.Object, "spec")
	after, _, _ := unstructured.NestedMap(written.Object, "spec")
	for _, field := range []string{"suspend", "dryRun"} {
		if on, _ := after[field].(bool); on && before != nil {
			before[field] = true
		}
	}
	return equality.Semantic.DeepEqual(before, after)
}

// checkController returns a warning in the place of an error for rights that may follow.
func (s *Server) checkController(ctx context.Context, rule *decide.Rule) (warnings []string, err error) {
	if err := s.config.Scope.Admit(rule); err != nil {
		return nil, err
	}
	missing, err := s.config.Cluster.Missing(ctx, rule)
	switch {
	case err != nil:
		return nil, fmt.Errorf("lapse's rights cannot be checked now, so try again: %w", err)
	case missing == nil:
		return slices.DeleteFunc([]string{s.config.Cluster.MissingReads(rule)}, func(text string) bool { return text == "" }), nil
	case rule.RightsMayFollow:
		return []string{fmt.Sprintf("lapse cannot %s, so the policy waits until you grant that %s", missing, missing.Advice())}, nil
	}
	username, _ := s.config.Cluster.Username(ctx) // without it, the cure is a ClusterRole
	return nil, fmt.Errorf("lapse cannot %s%s%s", missing, beforeCure, cure(missing, username, true))
}
