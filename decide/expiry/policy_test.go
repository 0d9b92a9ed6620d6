package expiry

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/internal/budget"
)

const (
	anyConfigMap = "match: {resources: [configmaps]}"
	inAnHour     = "expire: {after: 1h}"
)

var (
	created = time.Date(2030, 1, 2, 3, 0, 0, 0, time.UTC)
	served  = []*decide.Resource{
		resource("", "configmaps", "ConfigMap", true), resource("", "pods", "Pod", true), resource("batch", "jobs", "Job", true),
		resource("", "namespaces", "Namespace", false), resource("", "nodes", "Node", false), resource("volcano.example.com", "jobs", "Job", true),
		resource("a.example.com", "widgets", "Widget", true), resource("b.example.com", "widgets", "Widget", true),
	}
)

func resource(group, plural, kind string, namespaced bool) *decide.Resource {
	return &decide.Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural},
		Kind:                 kind, Namespaced: namespaced, Custom: strings.Contains(group, "."),
	}
}

func parse(tb testing.TB, fields ...string) (body map[string]any) {
	tb.Helper()
	require.NoError(tb, yaml.Unmarshal([]byte("{"+strings.Join(fields, ", ")+"}"), &body))
	return body
}

func bind(tb testing.TB, namespace string, spec ...string) (*decide.Rule, error) {
	tb.Helper()
	policy, err := Compile(new(budget.Budget), namespace, map[string]any{"spec": parse(tb, spec...)})
	if err != nil {
		return nil, err
	}
	return policy.Rule(served)
}

func mustBind(tb testing.TB, spec ...string) *decide.Rule {
	tb.Helper()
	rule, err := bind(tb, "", spec...)
	require.NoError(tb, err, spec)
	return rule
}

func condition(expression string) string {
	return fmt.Sprintf("conditions: [{name: test, expression: %q}]", expression)
}

func at(expression string) string { return fmt.Sprintf("expire: {at: %q}", expression) }

// newObject returns ci/web-1. Like a watch, it gives the body only to a rule that asks for it.
func newObject(tb testing.TB, rule *decide.Rule, metadata string, fields ...string) *decide.Object {
	tb.Helper()
	body := parse(tb, append(fields, fmt.Sprintf(`metadata: {name: web-1, namespace: ci, uid: u, resourceVersion: "1", creationTimestamp: %q, %s}`,
		created.Format(time.RFC3339), metadata))...)
	var partial metav1.PartialObjectMetadata
	require.NoError(tb, runtime.DefaultUnstructuredConverter.FromUnstructured(body, &partial))
	object := &decide.Object{
		Resource: rule.Resources[0], Meta: &partial.ObjectMeta, Now: created,
		Namespace: &metav1.ObjectMeta{Name: "ci", Labels: map[string]string{"stage": "test"}},
	}
	if rule.ReadsBody || rule.ReadsBodyOf != nil {
		object.Body = body
	}
	return object
}

func TestAMistakeRefusesTheWholePolicyAndNamesItsCause(t *testing.T) {
	for want, spec := range map[string][]string{
		`unknown field "unless"`:            {anyConfigMap, inAnHour, "unless: x"},
		"match.resources is empty":          {"match: {}", inAnHour},
		`"*" is not the name`:               {`match: {resources: ["*"]}`, inAnHour},
		`serves no "gadgets"`:               {"match: {resources: [gadgets]}", inAnHour},
		"write widgets.a.example.com or":    {"match: {resources: [Widget]}", inAnHour},
		"nodes is cluster-scoped, so":       {"match: {resources: [nodes], namespaces: [ci]}", inAnHour},
		"match.names is empty":              {"match: {resources: [pods], names: []}", inAnHour},
		`exclude[1].names: "a,b" is not`:    {anyConfigMap, inAnHour, `exclude: [{names: [a]}, {names: ["a,b"]}]`},
		`exclude[0].names: "^keep" is not`:  {anyConfigMap, inAnHour, `exclude: [{names: ["^keep"]}]`},
		`exclude[0].namespaces: "prod.*"`:   {anyConfigMap, inAnHour, `exclude: [{namespaces: ["prod.*"]}]`},
		"exclude[0].namespaceSelector":      {anyConfigMap, inAnHour, `exclude: [{namespaceSelector: {matchLabels: {a: "b c"}}}]`},
		"set expire, schedule or both":      {anyConfigMap},
		"from: Unused is for ConfigMaps,":   {"match: {resources: [pods]}", "expire: {after: 1h, from: Unused}"},
		"LastDeployed is for Namespaces":    {anyConfigMap, "expire: {after: 1h, from: LastDeployed}"},
		"write Succeeded or Failed":         {"match: {resources: [pods]}", "expire: {after: 1h, from: Finished, outcome: failed}"},
		`"a,b" is not the key of a label`:   {anyConfigMap, `keep: {newest: 1, groupBy: {labels: ["a,b"]}}`},
		"expire: set either":                {anyConfigMap, "expire: {}"},
		"write Created, Finished,":          {anyConfigMap, "expire: {after: 1h, from: finished}"},
		`"2030-01-02" is not a duration`:    {anyConfigMap, `expire: {after: "2030-01-02"}`},
		`"30" is ambiguous`:                 {anyConfigMap, `expire: {after: "30"}`},
		"gives int, and must give bool":     {anyConfigMap, inAnHour, condition("1")},
		"gives string, and must give":       {anyConfigMap, at("'2030-01-02'")},
		"expire.at reads now":               {anyConfigMap, at("now"), `schedule: "@daily"`},
		"that namespaceObject lacks":        {anyConfigMap, inAnHour, condition("!has(namespaceObject.status)")},
		"it has only name, uid":             {anyConfigMap, inAnHour, condition("!has(namespaceObject.metadata.finalizers)")},
		"recursion limit":                   {anyConfigMap, inAnHour, condition(strings.Repeat("(", 1000) + "true" + strings.Repeat(")", 1000))},
		"expected exactly 5 fields":         {anyConfigMap, `schedule: "0 0 2 * * *"`},
		"no such date":                      {anyConfigMap, `schedule: "0 0 31 apr *"`},
		"put the zone in timeZone":          {anyConfigMap, `schedule: "CRON_TZ=UTC"`},
		"@every needs a duration":           {anyConfigMap, `schedule: "@every 10ms"`},
		`timeZone is "Mars/Olympus"`:        {anyConfigMap, `schedule: "@daily"`, "timeZone: Mars/Olympus"},
		`timeZone is "Local"`:               {anyConfigMap, `schedule: "@daily"`, "timeZone: Local"},
		`allowedOwners: "batch/Job" is not`: {anyConfigMap, inAnHour, "allowedOwners: [batch/Job]"},
		"write Background, Foreground":      {anyConfigMap, inAnHour, "propagationPolicy: Cascade"},
		"cannot be negative":                {anyConfigMap, inAnHour, "limits: {maxDeletes: -1}"},
		"give 1s or more":                   {anyConfigMap, inAnHour, `limits: {maxDeletes: 1, per: "0"}`},
	} {
		_, err := bind(t, "", spec...)
		assert.ErrorContains(t, err, want)
	}
}

func TestABareNameMeansKubernetesOwnResource(t *testing.T) {
	assert.Equal(t, served[2:3], mustBind(t, "match: {resources: [Job, jobs.batch]}", inAnHour).Resources)
}

func TestANamespacedRuleMatchesNothingElsewhere(t *testing.T) {
	rule, err := bind(t, "other", anyConfigMap, inAnHour)
	require.NoError(t, err)
	assert.Equal(t, decide.NotMatched, rule.Evaluate(newObject(t, rule, "")).Reason)
}

func TestOnlyAnExpressionThatGoesBeyondMetadataAsksForBodies(t *testing.T) {
	for expression, want := range map[string]bool{
		"object.metadata.name == 'a' && object.kind != object.apiVersion": false,
		"object.?metadata.?labels[?'a'].hasValue()":                       false,
		"'a' in object['metadata'].labels":                                false,
		"has(object.metadata.labels) && namespaceObject != null":          false,
		"!has(object.data)":                true,
		"!has(.object.data)":               true,
		"!object.?status.hasValue()":       true,
		"!('spec' in object)":              true,
		"size(object) < 4":                 true,
		"object['meta' + 'data'] != null":  true,
		"[object].all(o, !has(o.spec))":    true,
		"{'metadata': 1}[object] == 1":     true,
		"object.all(key, key != 'status')": true,
	} {
		assert.Equal(t, want, mustBind(t, anyConfigMap, inAnHour, condition(expression)).ReadsBody, expression)
	}
}

func TestEachObjectGetsItsReason(t *testing.T) {
	const cronJob = "ownerReferences: [{apiVersion: batch/v1, kind: CronJob}]"
	for name, test := range map[string]struct {
		spec, metadata string
		want           decide.Reason
	}{
		"name":                     {`match: {resources: [pods], names: [db, "web-?"]}`, "", decide.NotYetDue},
		"other name":               {"match: {resources: [pods], names: [web]}", "", decide.NotMatched},
		"namespace in upper case":  {`match: {resources: [pods], namespaces: [" C*"]}`, "", decide.NotYetDue},
		"other namespace":          {"match: {resources: [pods], namespaces: [qa]}", "", decide.NotMatched},
		"other labels":             {"match: {resources: [pods], selector: {matchLabels: {a: b}}}", "labels: {a: c}", decide.NotMatched},
		"other Namespace labels":   {"match: {resources: [pods], namespaceSelector: {matchLabels: {stage: live}}}", "", decide.NotMatched},
		"excluded by one entry":    {anyConfigMap + ", exclude: [{names: [db]}, {namespaces: [ci]}]", "", decide.NotMatched},
		"half of an entry":         {anyConfigMap + ", exclude: [{names: [db], namespaces: [ci]}]", "", decide.NotYetDue},
		"entry for other resource": {anyConfigMap + ", exclude: [{resources: [pods]}]", "", decide.NotYetDue},
		"owned":                    {anyConfigMap, cronJob, decide.ForeignOwner},
		"owner allowed":            {anyConfigMap + ", allowedOwners: [cronjobs.batch]", cronJob, decide.NotYetDue},
		"any owner allowed":        {anyConfigMap + `, allowedOwners: ["*"]`, cronJob, decide.NotYetDue},
		"one owner of two allowed": {anyConfigMap + ", allowedOwners: [Secret]", "ownerReferences: [{apiVersion: v1, kind: Secret}, {apiVersion: v1, kind: Pod}]", decide.ForeignOwner},
		"condition false":          {anyConfigMap + ", " + condition("object.metadata.name.startsWith('db')"), "", decide.ConditionFalse},
		"Kubernetes' libraries":    {anyConfigMap + ", " + condition("quantity('1Ki').asInteger() > 1000 && url('https://a/b').getHost() == 'a'"), "", decide.NotYetDue},
		"Namespace in a condition": {anyConfigMap + ", " + condition("namespaceObject.metadata.labels.stage == 'test'"), "", decide.NotYetDue},
	} {
		rule := mustBind(t, test.spec, inAnHour)
		assert.Equal(t, test.want, rule.Evaluate(newObject(t, rule, test.metadata)).Reason, name)
	}
}

func TestAnExclusionByANamespaceThatIsNotKnownKeepsTheObject(t *testing.T) {
	rule := mustBind(t, anyConfigMap, inAnHour, "exclude: [{namespaceSelector: {matchLabels: {stage: live}}}]")
	object := newObject(t, rule, "")
	object.Namespace = nil
	outcome := rule.Evaluate(object)
	assert.True(t, outcome.Reason == decide.Unknown && outcome.Expiry.IsZero() && outcome.ReadNamespace, outcome)
}

func TestAnExclusionThatTheBudgetCannotPayForKeepsTheObject(t *testing.T) {
	rule := mustBind(t, anyConfigMap, inAnHour, "exclude: [{names: ['"+strings.Repeat("*", 1000)+"']}]")
	object := newObject(t, rule, "")
	object.Meta.Name = strings.Repeat("a", 1_000_000)
	assert.Equal(t, decide.EvaluationError, rule.Evaluate(object).Reason)
}

func TestExpiryCountsFromTheRightMoment(t *testing.T) {
	const (
		renewed      = `annotations: {lapse.dev/renewed-at: "2030-01-02T08:00:00Z"}`
		finishedPods = "match: {resources: [pods]}, expire: {after: 1h, from: Finished}"
		ended        = `state: {terminated: {finishedAt: "2030-01-02T0%d:00:00Z"}}`
	)
	for name, test := range map[string]struct {
		spec, metadata, body string
		hour                 int
	}{
		"creation":            {anyConfigMap + "," + inAnHour, "", "data: {}", 4},
		"renewal":             {anyConfigMap + "," + inAnHour, renewed, "data: {}", 9},
		"at ignores renewal":  {anyConfigMap + "," + at("timestamp(object.metadata.creationTimestamp) + ttl(object.data.ttl)"), renewed, `data: {ttl: "2H\n"}`, 5},
		"last container":      {finishedPods, "", fmt.Sprintf("status: {phase: Succeeded, containerStatuses: [{"+ended+"}, {"+ended+"}]}", 6, 5), 7},
		"renewed after end":   {finishedPods, renewed, fmt.Sprintf("status: {phase: Succeeded, containerStatuses: [{"+ended+"}]}", 5), 9},
		"evicted":             {finishedPods, "", fmt.Sprintf(`status: {phase: Failed, initContainerStatuses: [{`+ended+`}], conditions: [{lastTransitionTime: "2030-01-02T07:00:00Z"}]}`, 4), 8},
		"failed with no time": {finishedPods, "", "status: {phase: Failed}", 4},
	} {
		rule := mustBind(t, test.spec)
		record := new(decide.Guards).Evaluate(newObject(t, rule, test.metadata, test.body), []*decide.Rule{rule})
		want := time.Date(2030, 1, 2, test.hour, 0, 0, 0, time.UTC)
		assert.True(t, record.DueUnder(rule, want) && !record.DueUnder(rule, want.Add(-time.Millisecond)), name)
	}
	rule := mustBind(t, finishedPods)
	assert.Equal(t, decide.NotFinished, rule.Evaluate(newObject(t, rule, "", fmt.Sprintf("status: {phase: Running, containerStatuses: [{"+ended+"}]}", 4))).Reason)
}

func TestAnErrorIsExplainedWithoutQuotingTheObject(t *testing.T) {
	const hundred = "lists.range(100)"
	for spec, want := range map[string]string{
		inAnHour + "," + condition("object.data.missing == 'x'"):                                                                    `there is no "missing"`,
		inAnHour + "," + condition("object.data[object.data.key] == ''"):                                                            "a key is missing",
		inAnHour + "," + condition("object.data.key > 1"):                                                                           "another type",
		inAnHour + "," + condition("int(object.data.key) > 1"):                                                                      "cannot be converted",
		inAnHour + "," + condition("object.data.key"):                                                                               "gives string, and must give bool",
		inAnHour + "," + condition(fmt.Sprintf("%s.all(a, %[1]s.all(b, %[1]s.all(c, %[1]s.all(d, a + b + c + d >= 0))))", hundred)): "cost limit",
		at("timestamp(0) + ttl(object.data.key)"):                                                                                   "the value given to ttl is not a duration",
		at("timestamp(object.data.unset)"):                                                                                          "not after 1970",
	} {
		rule := mustBind(t, anyConfigMap, spec)
		outcome := rule.Evaluate(newObject(t, rule, "", `data: {key: hunter2, unset: "0001-01-01T00:00:00Z"}`))
		assert.Equal(t, decide.EvaluationError, outcome.Reason, spec)
		assert.Contains(t, outcome.Detail, want)
		assert.NotContains(t, outcome.Detail, "hunter2")
		assert.Zero(t, outcome.Expiry)
	}
}

// BenchmarkEvaluate is what each version of an object costs for each policy that matches it.
func BenchmarkEvaluate(b *testing.B) {
	for _, test := range []struct{ name, spec string }{
		{"selector", "match: {resources: [pods], selector: {matchLabels: {suite: qa}}}"},
		{"condition", anyConfigMap + "," + condition("object.status.?succeeded.orValue(0) > 0")},
	} {
		b.Run(test.name, func(b *testing.B) {
			rules, guards := []*decide.Rule{mustBind(b, test.spec, inAnHour)}, &decide.Guards{}
			object := newObject(b, rules[0], "labels: {suite: qa}", "status: {succeeded: 1}")
			require.True(b, guards.Evaluate(object, rules).DueUnder(rules[0], created.Add(time.Hour)))
			for b.Loop() {
				guards.Evaluate(object, rules)
			}
		})
	}
}
