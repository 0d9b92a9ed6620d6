package webhook

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/policy"
)

func (s *Server) validate(ctx context.Context, request *admissionv1.AdmissionRequest) (warnings []string, err error) {
	var written, old unstructured.Unstructured
	if err := written.UnmarshalJSON(request.Object.Raw); err != nil {
		return nil, fmt.Errorf("the policy cannot be read: %w", err)
	}
	if request.Operation == admissionv1.Update && old.UnmarshalJSON(request.OldObject.Raw) == nil && atMostStops(old, written) {
		return nil, nil
	}
	compiled, err := policy.Compile(written.Object, nil)
	if err != nil {
		return nil, err
	}
	if compiled.Inadmissible != nil {
		return nil, compiled.Inadmissible
	}
	served, err := s.config.Cluster.Resources(ctx)
	if err != nil {
		return nil, fmt.Errorf("the policy cannot be checked now, so try again: %w", err)
	}
	rule, err := compiled.Rule(served)
	if err != nil {
		return nil, err
	}
	if err := s.checkAuthor(ctx, request.UserInfo, compiled, rule); err != nil {
		return nil, err
	}
	if rule.Namespace != "" && !s.config.Scope.HasNamespace(rule.Namespace) {
		return []string{fmt.Sprintf("this lapse will not run the policy, as its --namespaces leaves out %q", rule.Namespace)}, nil
	}
	return rule.Notes, s.checkController(ctx, rule)
}

// atMostStops reports whether the spec is unchanged or only gains suspend, and no switch is turned off. Stopping a
// policy and taking off its finalizers must work even when the policy no longer passes.
func atMostStops(old, written unstructured.Unstructured) bool {
	if was, is := decide.ReadSwitches(old.GetAnnotations()), decide.ReadSwitches(written.GetAnnotations()); was.Suspend && !is.Suspend || was.DryRun && !is.DryRun {
		return false
	}
	before, _, _ := unstructured.NestedMap(old.Object, "spec")
	after, _, _ := unstructured.NestedMap(written.Object, "spec")
	if suspended, _ := after["suspend"].(bool); suspended && before != nil {
		before["suspend"] = true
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

// clusterRole returns a manifest that is ready to apply. Every name in it comes from discovery.
// A role for lapse has all four verbs, so that a later one of the same name takes none away.
func clusterRole(rights decide.Rights, forLapse bool) string {
	var names, rules []string
	for _, right := range rights {
		verbs := right.Verbs
		if forLapse {
			verbs = []string{"get", "list", "watch", "delete"}
		}
		names = append(names, right.Resource.String())
		rules = append(rules, fmt.Sprintf("  - {apiGroups: [%q], resources: [%s], verbs: [%s]}\n", right.Resource.Group, right.Resource.Resource, strings.Join(verbs, ", ")))
	}
	prefix, labels := "lapse-author", ""
	if forLapse {
		prefix, labels = "lapse", fmt.Sprintf("  labels: {%s: \"true\"}\n", decide.AggregationLabel)
	}
	return fmt.Sprintf("apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata:\n  name: %s:for-%.200s\n%srules:\n%s",
		prefix, strings.Join(slices.Compact(names), "-"), labels, strings.Join(slices.Compact(rules), ""))
}
