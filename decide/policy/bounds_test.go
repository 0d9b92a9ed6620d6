package policy

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
)

func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(strings.NewReplacer("#", fmt.Sprint(i), "^", fmt.Sprint(i+1)).Replace(format))
	}
	return text.String()
}

// hostile is a policy, and the text of an object, that together would take too much.
type hostile struct{ policy, text string }

func hostileEvaluations() map[string]hostile {
	letters, megabyte := "'"+strings.Repeat("a", 1200)+"'", strings.Repeat("a", 1<<20)
	aliases := "a: &a " + strings.Repeat("a", 100_000) + "\nb: [" + strings.Repeat("*a,", 20_000) + "]"
	vastList := "[0]" + strings.Repeat(".map(x, [x, x])", 40)
	return map[string]hostile{
		"replace":               {expiring(inCEL(fmt.Sprintf("%s.replace('a', %[1]s).replace('a', %[1]s).size() == 0 || true", letters))), ""},
		"loops":                 {expiring(inCEL("lists.range(9000).all(a, lists.range(9000).all(b, true)) || true")), ""},
		"a shared list":         {expiring(inCEL(vastList + " == " + vastList)), ""},
		"a message":             {deleting(inCEL("google.protobuf.ListValue{values: " + vastList + "} != []")), ""},
		"maps in a loop":        {expiring(inCEL("lists.range(99).all(a, lists.range(200000).transformMap(i, v, v).transformMapEntry(k, v, {k: v}).size() > 0)")), ""},
		"a list in itself":      {deleting(inCEL("cel.bind(x, [], x + [dyn(x)] == x)")), ""},
		"a long key":            {expiring(inCEL("lists.range(9000).all(a, !object.data[?object.data.text].hasValue())")), megabyte},
		"a long pattern":        {expiring(inCEL("'a'.matches(object.data.text)")), strings.Repeat("a{1000}", 3000)},
		"each match reads all":  {expiring(inCEL("object.data.text.findAll('a*b|a').size() > 0")), megabyte},
		"a precision":           {expiring(inCEL("object.data.text.format([1.0]) != ''")), "%.999999999f"},
		"variables that double": {deleting(`variables: [{name: v0, expression: "[1]"}` + numbered(60, ", {name: v^, expression: variables.v# + variables.v#}") + "], " + inCEL("size(variables.v60) > 0")), ""},
		"conditions together":   {deleting("conditions: [" + numbered(200, `{name: c#, expression: "size(object.data.text + 'a') > 0"},`) + "]"), megabyte},
		"aliases in CEL":        {deleting(inCEL("yaml.parse(object.data.text) != null")), aliases},
		"a large lookup":        {deleting(inCEL("resource.List('v1', 'configmaps', '') != null")), `{"items": [` + strings.Repeat(`{"a":1},`, 300_000) + "1]}"},
		"many lookups":          {deleting(inCEL("lists.range(9000).all(a, resource.Get('v1', 'configmaps', 'ci', string(a)) != null)")), "{}"},

		"aliases in JMESPath":   {cleaning(inJMESPath("parse_yaml(target.data.text)")), aliases},
		"small values":          {cleaning(inJMESPath("length(parse_yaml(target.data.text))")), "[" + strings.Repeat("1,", 500_000) + "1]"},
		"groups":                {cleaning(inJMESPath("regex_replace_all('.+', target.data.text, '" + strings.Repeat("$0", 1000) + "')")), megabyte},
		"a default":             {cleaning(`context: [{name: a, variable: {jmesPath: "replace_all(target.data.text, '', target.data.text)", default: b}}], ` + inJMESPath("a")), megabyte},
		"context that doubles":  {cleaning(`context: [{name: v0, variable: {value: [1]}}` + numbered(60, `, {name: v^, variable: {value: ["{{ v# }}", "{{ v# }}"]}}`) + "], " + inJMESPath("v60")), ""},
		"a long text":           {cleaning(`conditions: {all: [{key: "` + strings.Repeat("{{ target.data.text }}", 200) + `", operator: NotEquals, value: a}]}`), megabyte},
		"a glob":                {cleaning(`conditions: {all: [{key: "{{ target.data.text }}", operator: NotEquals, value: "*` + strings.Repeat("a", 1000) + `b"}]}`), megabyte},
		"globs in pairs":        {cleaning(`conditions: {all: [{key: "{{ split(target.data.text, '') }}", operator: AllNotIn, value: [` + numbered(2000, `"*#",`) + `]}]}`), megabyte[:20_000]},
		"globs in an exclusion": {cleaning(`exclude: {any: [{resources: {annotations: {text: "*` + strings.Repeat("a", 1000) + `b"}}}]}`), megabyte},
		"quantities":            {cleaning(inJMESPath("split(target.data.text, ',')[].add(@, '1')")), strings.Repeat("1e9999,", 1000) + "1"},
	}
}

func TestAnEvaluationThatWouldTakeTooMuchKeepsTheObject(t *testing.T) {
	for name, test := range hostileEvaluations() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rule, err := Compiler{}.rule(parse(t, test.policy))
			require.NoError(t, err)
			outcome := rule.Evaluate(configMap(test.text))
			assert.Equal(t, decide.EvaluationError, outcome.Reason)
			assert.Contains(t, outcome.Detail, "cost limit")
			assert.Zero(t, outcome.Expiry)
		})
	}
}

func TestAnErrorAboutAVastValueDoesNotWriteItOut(t *testing.T) {
	vast, doubled := "dyn([0]"+strings.Repeat(".map(x, [x, x])", 40)+")", "target"+strings.Repeat(" | [@, @]", 40)+" | "
	for _, policy := range []string{
		expiring(inCEL("[?" + vast + "].size() > 0")), expiring(inCEL("{?'a': " + vast + "}.size() > 0")), expiring(inCEL("{dyn(1): 1}[" + vast + "] > 0")),
		expiring(inCEL("dyn([dyn(optional.of(1)), " + vast + "]).unwrapOpt().size() > 0")),
		cleaning(inJMESPath(doubled + "avg(@)")), cleaning(inJMESPath(doubled + "abs(@)")), cleaning(inJMESPath(doubled + "map(&@, {a: @})")),
	} {
		rule, err := Compiler{}.rule(parse(t, policy))
		require.NoError(t, err)
		assert.Contains(t, rule.Evaluate(configMap("")).Detail, "type", policy)
	}
	rule, err := Compiler{}.rule(parse(t, deleting(inCEL("yaml.parse(object.data.text) != null"))))
	require.NoError(t, err)
	assert.Contains(t, rule.Evaluate(configMap("%TAG !e! tag:a\n---\na: !e!x a")).Detail, "cannot read")
}

func TestAVastQuantityFailsOnlyItsObject(t *testing.T) {
	rule, err := Compiler{}.rule(parse(t, expiring(inCEL("quantity(object.metadata.annotations.text).isGreaterThan(quantity('1Gi'))"))))
	require.NoError(t, err)
	for _, text := range []string{"1e999999999", "1e-999999999", "1E+0001000", strings.Repeat("9", 100_000), "1e" + strings.Repeat("0", 300) + "999999999"} {
		assert.Contains(t, rule.Evaluate(configMap(text)).Detail, "a quantity has more than", "%.20s", text)
	}
	assert.Equal(t, decide.NotYetDue, rule.Evaluate(configMap("1e999")).Reason)
}

func TestWhatUsersBringFitsTheBudget(t *testing.T) {
	pods := `{"items": [` + numbered(2000, `{"metadata": {"name": "pod-#", "labels": {"app": "a"}}, "spec": {"volumes": [{"configMap": {"name": "c-#"}}]}},`) + "{}]}"
	for name, test := range map[string]hostile{
		"a loop of 300 by 300": {expiring(inCEL("lists.range(300).all(a, lists.range(300).all(b, a + b >= 0))")), ""},
		"a large text":         {expiring(inCEL("object.data.text.matches('^[a-z]+$') && object.data.text.lowerAscii().contains('aa')")), strings.Repeat("a", 1<<20)},
		"many matches":         {expiring(inCEL("size(object.data.text.findAll('[0-9]+')) > 0 && !object.data.text.matches('[a-f0-9]{64}')")), numbered(20_000, "word # ")},
		"optional members":     {expiring(inCEL("[?object.?data.text, ?object.?none] == [dyn('a')] && {?'k': optional.none(), 'j': 1} == {'j': 1}")), "a"},
		"a large document":     {deleting(inCEL("size(yaml.parse(object.data.text)) > 0")), numbered(10_000, "key-#: [a, b]\n")},
		"unused, in CEL":       {deleting(inCEL("!resource.List('v1', 'pods', 'ci').items.exists(p, p.?spec.volumes.orValue([]).exists(v, v.configMap.name == object.metadata.name))")), pods},
		"unused, in JMESPath": {cleaning(`context: [{name: used, apiCall: {urlPath: /api/v1/pods, jmesPath: "items[].spec.volumes[].configMap.name"}}],
  conditions: {all: [{key: "{{ target.metadata.name }}", operator: AllNotIn, value: "{{ used }}"}]}`), pods},
		"two long lists":     {cleaning(`conditions: {all: [{key: [` + numbered(5000, "a#,") + `], operator: AllNotIn, value: [` + numbered(5000, "b#,") + `]}]}`), ""},
		"32 long conditions": {expiring("conditions: [" + numbered(32, `{name: c#, expression: "`+strings.Repeat("object.metadata.name != 'some-name' && ", 100)+`true"},`) + "]"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rule, err := Compiler{}.rule(parse(t, test.policy))
			require.NoError(t, err)
			outcome := rule.Evaluate(configMap(test.text))
			assert.Equal(t, decide.NotYetDue, outcome.Reason, outcome.Detail)
		})
	}
}

func hostileCompilations() map[string][2]string {
	return map[string][2]string{
		"types that double": {expiring(inCEL("[0]" + strings.Repeat(".map(x, {x: x})", 40) + " != []")), "computed keys"},
		"deep types":        {deleting(inCEL("[0]" + strings.Repeat(".map(x, [[[[[[[[x]]]]]]]])", 100) + " != []")), "too much to compile"},
		"a pattern":         {deleting(inCEL("'a'.matches('" + strings.Repeat("a{1000}", 2000) + "')")), "too much to compile"},
		"a long expression": {deleting(inCEL(strings.Repeat("true && ", 3000) + "true")), "longer than 16 KiB"},
		"deep JMESPath":     {cleaning(inJMESPath(strings.Repeat("(", 60_000))), "too much to compile"},
		"many expressions":  {cleaning(`conditions: {all: [{key: "` + strings.Repeat("{{a.b}}", 100_000) + `", operator: Equals, value: a}]}`), "too much to compile"},
		"many values":       {cleaning(`conditions: {all: [{key: a, operator: AnyIn, value: [` + strings.Repeat("1,", 60_000) + `]}]}`), "more than 50,000 values"},
		"many kinds":        {cleaning(`exclude: {any: [{resources: {kinds: [` + numbered(2000, "K#,") + `]}}]}`), "more than 1024 kinds"},
		"a wide selector":   {expiring(`exclude: [{selector: {matchLabels: {` + numbered(300, "k#: v,") + `}}}]`), "more than 256 labels"},
		"a zone alone":      {strings.Replace(cleaning(""), "0 * * * *", "TZ=UTC", 1), "schedule is"},
		"a long schedule":   {strings.Replace(deleting(""), "0 *", strings.Repeat("0,", 600)+"0 *", 1), "longer than 1024"},
	}
}

func TestAPolicyThatWouldTakeTooMuchToCompileIsRefused(t *testing.T) {
	for name, test := range hostileCompilations() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := Compiler{Panicked: func(failure *Panic) { t.Error(failure.Stack) }}.rule(parse(t, test[0]))
			require.ErrorContains(t, err, test[1])
			assert.Less(t, len(err.Error()), 2*maxMessage)
		})
	}
}

func TestASpecThatIsTooLargeIsNotKept(t *testing.T) {
	large, small := parse(t, hostileCompilations()["many values"][0]), parse(t, cleaning(""))
	assert.Equal(t, small, Trim(small))
	assert.Equal(t, oversized, Trim(large)["spec"])
	_, err := Compiler{}.Compile(Trim(large), nil)
	require.ErrorIs(t, err, errOversized)
}

func TestAnEvaluationEndsAtItsFirstCheckpointThatFails(t *testing.T) {
	for _, policy := range []string{
		expiring(inCEL("lists.range(300).all(a, lists.range(300).all(b, true)) || true")),
		cleaning(inJMESPath("split(target.data.text, '')[].to_upper(@) || 'fallback'")),
	} {
		rule, err := Compiler{}.rule(parse(t, policy))
		require.NoError(t, err)
		object, calls := configMap(strings.Repeat("a", 50_000)), 0
		object.Checkpoint = func(int) error {
			calls++
			return context.Canceled
		}
		assert.Equal(t, decide.EvaluationError, rule.Evaluate(object).Reason)
		assert.Equal(t, 1, calls)
	}
}

func TestControlCharactersInAPolicyAreEscapedInWhatIsSaidOfIt(t *testing.T) {
	const noise = `\ec\a`
	for _, policy := range []string{
		strings.Replace(cleaning(""), "0 * * * *", noise+" * * * *", 1), strings.Replace(expiring(""), "@daily", noise+" * * * *", 1),
		expiring(`conditions: [{name: a, expression: "` + noise + `"}]`), deleting(`conditions: [{name: a, expression: "'a'.find('(` + noise + `')"}]`),
	} {
		_, err := Compiler{}.rule(parse(t, policy))
		require.ErrorContains(t, err, `\x1b`)
		assert.False(t, strings.ContainsAny(err.Error(), "\x1b\a"), "%q", err)
	}
	rule, err := Compiler{}.rule(parse(t, cleaning(inJMESPath("to_boolean('\x1b')"))))
	require.NoError(t, err)
	assert.Contains(t, rule.Evaluate(configMap("")).Detail, `\x1b`)
}

// BenchmarkHostile gives the time and the memory that it takes to refuse each.
func BenchmarkHostile(b *testing.B) {
	all := hostileEvaluations()
	for name, test := range hostileCompilations() {
		all[name] = hostile{policy: test[0]}
	}
	for name, test := range all {
		content, object := parse(b, test.policy), configMap(test.text)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if rule, err := new(Compiler).rule(content); err == nil {
					rule.Evaluate(object)
				}
			}
		})
	}
}
