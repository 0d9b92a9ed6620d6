package kyverno

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARefusalNamesItsCause(t *testing.T) {
	kinds := func(list string) string { return "match: {any: [{resources: {kinds: [" + list + "]}}]}" }
	entry := func(fields string) string { return pods + ", context: [{name: x, " + fields + "}]" }
	call := func(urlPath string) string { return entry(`apiCall: {urlPath: "` + urlPath + `"}`) }
	for spec, want := range map[string]string{
		pods + `, schedule: ""`:                   "schedule is required",
		pods + `, schedule: "@midnight"`:          "never runs",
		pods + `, schedule: "*/60 * * * *"`:       "never runs",
		pods + `, schedule: "0 22-2 * * *"`:       "never runs",
		pods + `, schedule: "TZ=UTC 0 2 * * *"`:   "never runs",
		pods + `, schedule: "0 0 30 2 *"`:         "no such date",
		pods + `, schedule: "0 0 1 1 * 2020"`:     "no such date",
		pods + ", exclude: {}":                    "spares every object",
		pods + ", deletionPropagationPolicy: all": "write Background",
		"match: {}":                                 "names no kind",
		"match: {resources: {kinds: [Pod]}}":        `unknown field "match.resources"`,
		"match: {any: [{resources: {kinds: Pod}}]}": "match.any.resources.kinds",
		"match: {any: [{resources: {kinds: [Pod]}}], all: [{resources: {name: a}}]}":             "both any and all",
		"match: {any: [{resources: {kinds: [Pod], selector: {}}}]}":                              "selector is empty",
		pods + ", exclude: {any: [{roles: [admin]}]}":                                            "subjects, roles and clusterRoles",
		pods + ", exclude: {any: [{resources: {namespaceSelector: {matchLabels: {a: 'b c'}}}}]}": "exclude, entry 1: namespaceSelector",

		kinds("pod"): "write Pod", kinds("Pod/status"): "matches nothing", kinds("Pod.status"): "matches nothing", kinds("pods"): "serves no kind",
		kinds("'*'"): "serves no kind", kinds("'Pod*'"): "serves no kind", kinds("v1/Deployment"): "serves no kind", kinds("apps/v2/Deployment"): "serves no kind",
		kinds("'*/v1/Pod'"): "serves no kind", kinds("Pod, Nope"): "serves no kind", kinds("Widget"): "ambiguous", kinds("Node"): "cluster-scoped",

		pods + ", " + when("a", "In", "[a]"):                          `"In" is no operator`,
		pods + ", " + when("a", "equals", "a"):                        "letter case",
		pods + ", " + when("1h", "GreaterThan", "7d"):                 "no days",
		pods + ", " + when("{{ a", "NotEquals", "a"):                  "not closed",
		pods + ", " + when("{{ a b }}", "Equals", "a"):                "not JMESPath",
		pods + ", " + when("$(./a)", "Equals", "a"):                   "reference",
		pods + ", " + when("{{ nope(a) }}", "Equals", "a"):            `no function "nope"`,
		pods + ", " + when("{{ is_external_url(a) }}", "Equals", "a"): "does not support the function is_external_url",

		entry("configMap: {name: a}"): "configMap", entry("imageRegistry: {reference: a}"): "imageRegistry", entry(""): "either variable or apiCall",
		entry("apiCall: {urlPath: /api/v1/pods, data: [{key: a, value: b}]}"): "with data",
		pods + ", context: [{name: target, variable: {value: 1}}]":            "name is taken",

		call("https://example.com/api/v1/pods"): "no outside URL", call("//example.com/api/v1/pods"): "no outside URL", call("/metrics"): "names objects",
		call("/api/v1/namespaces/ci/services/web/proxy"): "proxy", call("/api/v1/namespaces/ci/pods/web/log"): "subresource",
		call("/api/v1/namespaces/ci/pods/../../other/pods"): "subresource", call("/api/v1/namespaces/ci/pods?watch=true"): "parameters",
		call("/api/v1/pods"): "outside its namespace", call("/api/v1/namespaces/other"): "outside its namespace",

		"matchConstraints: {}":                                          "resourceRules is empty",
		strings.Replace(podRule, "[v1]", `["*"]`, 1):                    "does not expand *",
		strings.Replace(podRule, "pods", "nodes", 1):                    "cluster-scoped",
		podRule + ", " + inCEL("object.spec.flag"):                      "must give bool",
		podRule + ", " + inCEL("variables.nope == 1"):                   "does not compile",
		podRule + ", " + inCEL("globalContext.Get('a') == 1"):           "uses globalContext",
		podRule + ", " + inCEL("resource.Post('v1', 'pods', {}) == 1"):  "uses Post",
		podRule + ", " + inCEL("resource.List('v1', 'pods', 'x') == 1"): "does not compile",
	} {
		_, _, err := compile(t, "ci", spec)
		require.ErrorContains(t, err, want, spec)
	}
}

func TestAPartWithNoEffectIsNotedWhereTheRestRuns(t *testing.T) {
	_, rule, err := compile(t, "", "match: {any: [{resources: {kinds: [pod, Deployment]}}]}",
		"conditions: {any: [{key: 1h, operator: LessThan, value: 7d}, {key: a, operator: Equals, value: a}]}")
	require.NoError(t, err)
	assert.Equal(t, served[3:4], rule.Resources, "Kubernetes' own comes first")
	assert.Len(t, rule.Notes, 2)
}

func TestOnlyWhatAPolicyReadsIsAskedFor(t *testing.T) {
	const context = `context: [{name: spec, variable: {jmesPath: target.spec}}, {name: pods, apiCall: {urlPath: /api/v1/pods}},
		{name: count, variable: {jmesPath: "length(pods.items)"}}]`
	for spec, want := range map[string]struct{ body, scans bool }{
		pods + ", " + when("{{ target.metadata.ownerReferences[] || `[]` }}", "Equals", "[]"):                        {},
		pods + ", " + when("{{ target.metadata.labels.* | length(@) }}", "Equals", "0"):                              {},
		pods + ", " + context + ", " + when("{{ target.kind }}", "Equals", "a"):                                      {},
		pods + ", " + context + ", " + when("{{ spec.a }}", "Equals", "a"):                                           {body: true},
		pods + ", " + context + ", " + when("{{ count }}", "Equals", "0"):                                            {scans: true},
		pods + ", " + when("{{ keys(@) }}", "Equals", "a"):                                                           {body: true},
		pods + ", " + when("{{ target | spec }}", "Equals", "a"):                                                     {body: true},
		pods + ", " + when("{{ target.{{ request.namespace }} }}", "Equals", "a"):                                    {body: true},
		pods + ", " + when("a", "AnyIn", "['{{ images.containers.main.tag }}']"):                                     {body: true},
		pods + ", " + when("{{ time_add('{{ time_now() }}', '1h') }}", "Equals", "a"):                                {scans: true},
		"match: {any: [{resources: {kinds: [one.example/v1/Widget]}}]}":                                              {},
		"match: {any: [{resources: {kinds: [one.example/v1/Widget]}}]}, " + when("{{ target.spec }}", "Equals", "a"): {true, true},

		podRule + ", " + inCEL("object.metadata.name == namespaceObject.metadata.labels.env"): {},
		podRule + ", " + inCEL("has(object.spec)"):                                            {body: true},
		podRule + ", " + inCEL("namespaceObject.status.phase == 'Active'"):                    {scans: true},
		podRule + ", " + inCEL("time.now() > timestamp(0)"):                                   {scans: true},
	} {
		_, rule, err := compile(t, "", spec)
		require.NoError(t, err, spec)
		assert.Equal(t, []bool{want.body, want.scans}, []bool{rule.ReadsBody, rule.Scans}, spec)
	}
}

func TestAPolicyKnowsItsLabelsAndNamespacesOnlyIfEveryEntryDoes(t *testing.T) {
	const narrow = "{resources: {kinds: [Pod], namespaces: [a], selector: {matchLabels: {app: web, run: 'ci-*'}}}}"
	for spec, want := range map[string]struct {
		selector   string
		namespaces []string
	}{
		"match: {any: [" + narrow + "]}":                                                                                                          {"app=web", []string{"a"}},
		"match: {all: [" + narrow + ", {resources: {name: x}}]}":                                                                                  {"app=web", []string{"a"}},
		"match: {any: [" + narrow + ", {resources: {namespaces: [b]}}]}":                                                                          {"", []string{"a", "b"}},
		"match: {any: [" + narrow + ", {resources: {namespaces: ['b*']}}]}":                                                                       {},
		podRule[:len(podRule)-1] + ", namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: a}}}":                                        {"", []string{"a"}},
		podRule[:len(podRule)-1] + ", namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [a]}]}}": {},
	} {
		policy, rule, err := compile(t, "", spec)
		require.NoError(t, err, spec)
		assert.Equal(t, want.selector, rule.Selector.String(), spec)
		assert.Equal(t, want.namespaces, policy.Namespaces(), spec)
	}
}

func TestSchedulesTickAsInKyverno(t *testing.T) {
	from := time.Date(2030, 1, 2, 3, 4, 5, 0, time.Local) // a Wednesday
	for text, want := range map[string]string{
		"*/5 * * * *": "01-02 03:05:00", "@weekly": "01-06 00:00:00", "0 0 15 * FRI": "01-04 00:00:00", "0 0 * * 7": "01-06 00:00:00",
		"0 0 L * *": "01-31 00:00:00", "0 0 * * 5#2": "01-11 00:00:00", "*/10 * * * * * *": "01-02 03:04:10", "0 0 1 1 * 2030": "12-31 00:00:00",
	} {
		schedule, err := parseSchedule(text, from.AddDate(-1, 0, 0))
		require.NoError(t, err, text)
		next := schedule.Next(from)
		assert.Equal(t, want, next.Format("01-02 15:04:05"), text)
		assert.Equal(t, next, schedule.Next(next.Add(-time.Millisecond)), text)
		assert.True(t, next.Year() == 9999 || schedule.Next(next).After(next), text)
	}
}
