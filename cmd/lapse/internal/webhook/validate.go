package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/rules"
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
	return passed, s.checkController(ctx, rule)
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

func (s *Server) checkController(ctx context.Context, rule *decide.Rule) error {
	if err := s.config.Scope.Admit(rule); err != nil {
		return err
	}
	missing, err := s.config.Cluster.Missing(ctx, rule)
	switch {
	case err != nil:
		return fmt.Errorf("lapse's rights cannot be checked now, so try again: %w", err)
	case missing != nil:
		return fmt.Errorf("lapse cannot %s. This ClusterRole grants that:\n%s", missing, clusterRole(missing, true))
	default:
		return nil
	}
}

// notInName is what a lookup's resource may have, and the name of a role may not.
var notInName = regexp.MustCompile(`[^a-z0-9.-]+`)

// clusterRole returns a manifest that is ready to apply.
// A role for lapse has all four verbs, so that a later one of the same name takes none away.
func clusterRole(rights decide.Rights, forLapse bool) string {
	var names []string
	needs := rules.Needs{}
	for _, right := range rights {
		if needs[right.Resource.GroupResource()] |= decide.VerbsNamed(right.Verbs); forLapse {
			needs[right.Resource.GroupResource()] = decide.AllVerbs
		}
		names = append(names, notInName.ReplaceAllString(right.Resource.String(), "_"))
	}
	prefix := "lapse-author"
	if forLapse {
		prefix = "lapse"
	}
	text, _ := yaml.Marshal(needs.Role(fmt.Sprintf("%s:for-%.200s", prefix, strings.Join(slices.Compact(names), "-")), forLapse)) // a role has no value that could fail
	return string(text)
}
