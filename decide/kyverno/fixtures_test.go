package kyverno

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/internal/budget"
)

var now = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

func resource(group, kind string, namespaced bool, versions ...string) *decide.Resource {
	return &decide.Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: group, Version: versions[0], Resource: strings.ToLower(kind) + "s"},
		Kind:                 kind, Versions: versions, Namespaced: namespaced, Custom: strings.Contains(group, "."),
	}
}

var served = []*decide.Resource{
	resource("", "Pod", true, "v1"), resource("", "Namespace", false, "v1"), resource("", "Node", false, "v1"),
	resource("apps", "Deployment", true, "v1"), resource("one.example", "Deployment", true, "v1"),
	resource("one.example", "Widget", true, "v2", "v1"), resource("two.example", "Widget", true, "v1"),
}

const (
	pods    = "match: {any: [{resources: {kinds: [Pod]}}]}"
	podRule = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods]}]}`
	pod     = `{kind: Pod, metadata: {name: web-1, namespace: ci, creationTimestamp: "2030-01-01T03:04:05Z", labels: {app: web, run: ci-7},
	  annotations: {owner: team-a, star: "*", quote: "x') || to_string('y", braces: "{{ 'web' }}"}},
	  spec: {priority: 1000000, ports: [80], replicas: 2, nothing: null, containers: [{name: main, image: nginx}],
	    initContainers: [{name: init, image: "ghcr.io/acme/tool:1.2"}]}}`
)

func parse(tb testing.TB, text string) (content map[string]any) {
	tb.Helper()
	require.NoError(tb, yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", " ")), &content), text)
	return content
}

// compile takes a spec's fields for a cleanup policy or, if they have matchConstraints, a deleting one.
func compile(tb testing.TB, namespace string, fields ...string) (*Policy, *decide.Rule, error) {
	tb.Helper()
	spec, group := strings.Join(fields, ", "), cleanupGroup
	if strings.Contains(spec, "matchConstraints") {
		group = deletingGroup
	}
	if !strings.Contains(spec, "schedule:") {
		spec += `, schedule: "0 * * * *"`
	}
	policy, err := Compile(new(budget.Budget), parse(tb, fmt.Sprintf(`{apiVersion: %s/v1, metadata: {namespace: %q, creationTimestamp: "2030-01-01T00:00:00Z"}, spec: {%s}}`, group, namespace, spec)), nil)
	if err != nil {
		return nil, nil, err
	}
	rule, err := policy.Rule(served)
	return policy, rule, err
}

// others answers lookups by resource/namespace/name. A text is an error, and what is not listed does not exist.
type others map[string]any

func (o others) Resource(kind schema.GroupKind) *decide.Resource {
	if found := decide.Named(served, func(r *decide.Resource) bool { return r.Group == kind.Group && r.Kind == kind.Kind }); len(found) > 0 {
		return found[0]
	}
	return nil
}

func (o others) Fetch(query decide.Query) (*decide.Reply, error) {
	answer := o[path.Join(query.Resource, query.Namespace, query.Name, query.Labels)]
	if text, ok := answer.(string); ok {
		return nil, errors.New(text)
	}
	content, _ := answer.(map[string]any)
	return &decide.Reply{Content: content, AsOf: now}, nil
}

// objectFor gives the rule no more of the object than it asks for, as the informers do.
func objectFor(tb testing.TB, rule *decide.Rule, document string) *decide.Object {
	tb.Helper()
	content := parse(tb, document)
	object := &decide.Object{Now: now, Meta: &metav1.ObjectMeta{}, Resource: decide.Named(served, func(r *decide.Resource) bool { return r.Kind == content["kind"] })[0]}
	metadata, _ := content["metadata"].(map[string]any)
	require.NoError(tb, runtime.DefaultUnstructuredConverter.FromUnstructured(metadata, object.Meta))
	if object.Resource.Namespaced {
		object.Namespace = &metav1.ObjectMeta{Name: "ci", Labels: map[string]string{"env": "test"}}
	}
	if rule.ReadsBody {
		object.Body = content
	}
	if rule.Scans {
		object.Source = others{
			"pods/ci": parse(tb, "{items: [{metadata: {name: b}}, {metadata: {name: a}}]}"), "pods/ci/app=web": parse(tb, "{items: []}"),
			"pods/ci/web-1": parse(tb, "{data: {patterns: 'web-*'}}"), "namespaces/ci": parse(tb, "{status: {phase: Active}}"), "nodes": "403",
		}
	}
	return object
}

// The verdicts of a table. Any other text is part of an error.
const (
	goes  = "goes"
	stays = "stays"
)

func requireVerdict(t *testing.T, want, document string, fields ...string) {
	t.Helper()
	_, rule, err := compile(t, "", fields...)
	require.NoError(t, err, fields)
	switch outcome := rule.Evaluate(objectFor(t, rule, document)); want {
	case goes:
		require.Equal(t, decide.NotYetDue, outcome.Reason, "%s: %s", fields, outcome.Detail)
	case stays:
		require.Contains(t, []decide.Reason{decide.NotMatched, decide.ConditionFalse}, outcome.Reason, "%s: %s", fields, outcome.Detail)
	default:
		require.Equal(t, decide.EvaluationError, outcome.Reason, fields)
		require.Contains(t, outcome.Detail, want, fields)
	}
}

func when(key, operator, value string) string {
	return fmt.Sprintf("conditions: {all: [{key: %q, operator: %s, value: %s}]}", key, operator, value)
}

func inCEL(expressions ...string) string {
	var conditions []string
	for _, expression := range expressions {
		conditions = append(conditions, fmt.Sprintf("{name: test, expression: %q}", expression))
	}
	return "conditions: [" + strings.Join(conditions, ", ") + "]"
}
