package policy

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kube-lapse/lapse/decide"
)

var (
	now        = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	configMaps = &decide.Resource{
		GroupVersionResource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"},
		Kind:                 "ConfigMap", Aliases: []string{"configmaps"}, Versions: []string{"v1"}, Namespaced: true,
	}
)

// Each of these makes a policy for ConfigMaps, given further fields of its spec in YAML.
func expiring(fields string) string {
	return `{apiVersion: lapse.dev/v1alpha1, spec: {match: {resources: [configmaps]}, schedule: "@daily", ` + fields + `}}`
}

func cleaning(fields string) string {
	return `{apiVersion: kyverno.io/v2, spec: {match: {any: [{resources: {kinds: [ConfigMap]}}]}, schedule: "0 * * * *", ` + fields + `}}`
}

func deleting(fields string) string {
	return `{apiVersion: policies.kyverno.io/v1, spec: {matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]},
  schedule: "0 * * * *", ` + fields + `}}`
}

func inCEL(expression string) string {
	return fmt.Sprintf("conditions: [{name: test, expression: %q}]", expression)
}

func inJMESPath(expression string) string {
	return fmt.Sprintf("conditions: {all: [{key: %q, operator: NotEquals, value: other}]}", "{{- "+expression+" }}")
}

func parse(tb testing.TB, document string) (content map[string]any) {
	tb.Helper()
	require.NoError(tb, yaml.Unmarshal([]byte(document), &content), "%.300s", document)
	return content
}

func (c Compiler) rule(content map[string]any) (*decide.Rule, error) {
	compiled, err := c.Compile(content, nil)
	if err != nil {
		return nil, err
	}
	return compiled.Rule([]*decide.Resource{configMaps})
}

// configMap has the text in its data and in an annotation, both under the key "text".
func configMap(text string) *decide.Object {
	meta := &metav1.ObjectMeta{Name: "a", Namespace: "ci", CreationTimestamp: metav1.NewTime(now), Annotations: map[string]string{"text": text}}
	object := &decide.Object{Resource: configMaps, Meta: meta, Namespace: &metav1.ObjectMeta{Name: "ci"}, Now: now}
	object.Body = object.Content()
	object.Body["data"] = map[string]any{"text": text}
	object.Source = source(func(decide.Query) *decide.Reply {
		return decide.NewReply(now, []byte(text), func(encoded []byte) (content map[string]any, err error) {
			err = json.Unmarshal(encoded, &content)
			return content, err
		})
	})
	return object
}

type source func(decide.Query) *decide.Reply

func (s source) Fetch(query decide.Query) (*decide.Reply, error) { return s(query), nil }
func (source) Resource(schema.GroupKind) *decide.Resource        { return configMaps }
