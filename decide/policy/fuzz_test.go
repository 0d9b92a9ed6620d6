package policy

import (
	"flag"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kube-lapse/lapse/decide"
)

// slow is the CPU time past which an input fails, while fuzzing. A full budget takes about a second, and the fuzzer's
// counters several times that.
const slow = 8 * time.Second

func cpuTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// exercise compiles a policy, finds some of its ticks from a time on, and evaluates it on an object with the text.
func exercise(t *testing.T, content map[string]any, text string, from time.Time) {
	began := cpuTime(t)
	rule, err := Compiler{Panicked: func(failure *Panic) { t.Fatal(failure.Cause, "\n", failure.Stack) }}.rule(content)
	var said string
	if err != nil {
		said = err.Error()
	} else {
		said = rule.Evaluate(configMap(text)).Detail
		for i := 0; i < 3 && rule.Schedule != nil && from.Before(decide.NoTick()); i++ {
			next := rule.Schedule.Next(from)
			require.True(t, next.After(from), "the tick after %s is %s", from, next)
			from = next
		}
	}
	require.Equal(t, decide.Printable(said), said)
	if flag.Lookup("test.fuzz").Value.String() != "" {
		require.Less(t, cpuTime(t)-began, slow)
	}
}

// fuzzPolicies varies the fields of the spec, an expression that goes in the place of EXPRESSION in them, and the object.
func fuzzPolicies(f *testing.F, policy func(string) string, fields, expressions []string) {
	texts := []string{"1Gi", "a: &a [1, b]\nc: *a", `{"items": [{"a": 1}]}`, "2030-01-01T00:00:00Z", "(a|b)*c{2}", "1.2.3-a"}
	for i, expression := range expressions {
		for j, each := range fields {
			f.Add(each, expression, texts[(i+j)%len(texts)])
		}
	}
	f.Fuzz(func(t *testing.T, fields, expression, text string) {
		var content map[string]any
		// The test's own parser has no bound on aliases.
		if !strings.Contains(fields, "&") && yaml.Unmarshal([]byte(policy(fields)), &content) == nil {
			insert(content, strings.ToValidUTF8(expression, ""))
			exercise(t, content, strings.ToValidUTF8(text, ""), now)
		}
	})
}

func insert(content any, expression string) any {
	switch content := content.(type) {
	case string:
		return strings.Replace(content, "EXPRESSION", expression, 1)
	case []any:
		for i, item := range content {
			content[i] = insert(item, expression)
		}
	case map[string]any:
		for key, member := range content {
			content[key] = insert(member, expression)
		}
	}
	return content
}

func kubernetesCEL() []string {
	return []string{
		"quantity(object.data.text).add(1).isLessThan(quantity('1e9'))", "object.data.text.replace('a', 'bb', 2).split('').join('-').matches('^a+$')",
		"lists.range(9).map(x, [x, x]).flatten(2).distinct().sort().slice(1, 2).sum() in [1, 2]", "'%s %.2f'.format([object, 1.5]).findAll('[a-z]+', 3).size() > 0",
		"object.metadata.transformMap(k, v, {k: v}).transformMapEntry(k, v, {dyn(v): k}).exists(k, k == 1)", "object.?data.?x.or(optional.of(1)).orValue(2) == {dyn(b'a'): 1}[?1]",
		"url(object.data.text).getQuery().size() > semver(object.data.text, true).major()", "timestamp(object.data.text).getHours('Asia/Tokyo') > int(duration('1h'))",
		"sets.intersects([dyn(1)], [dyn('a'), dyn(object)]) || cidr('::/0').containsIP(object.data.text)", "dyn(object).sortBy(x, x).reverse().indexOf(1) > 'a'.charAt(0).size()",
		"google.protobuf.Struct{fields: object}.data.text.substring(1, 2) < strings.quote('a')", "format.named('uri').value().validate(namespaceObject.metadata.name).hasValue()",
		"timestamp(object.metadata.creationTimestamp) + ttl(object.data.text)", "dyn(b'a') in {dyn(1): 1} || [?dyn(1)].size() > 0",
	}
}

func FuzzExpiryPolicy(f *testing.F) {
	fuzzPolicies(f, expiring, []string{
		inCEL("EXPRESSION") + ", expire: {after: 1d, from: Created}, timeZone: Europe/Berlin, allowedOwners: [Job.batch], limits: {maxDeletes: 1, per: 1h}",
		`expire: {at: EXPRESSION}, exclude: [{names: ["a?*"], selector: {matchExpressions: [{key: a, operator: In, values: [b]}]}, namespaces: [ci]}]`,
	}, kubernetesCEL())
}

func FuzzDeletingPolicy(f *testing.F) {
	fuzzPolicies(f, deleting, []string{
		inCEL("EXPRESSION"), `deletionPropagationPolicy: Orphan, variables: [{name: a, expression: EXPRESSION}], ` + inCEL("dyn(variables.a) != time.now()"),
	}, append(kubernetesCEL(),
		"json.marshal(yaml.parse(object.data.text)) == json.encode(json.unmarshal(object.data.text))", `regex.replace(object.data.text, '(a)', r'\1', 2) in regex.extractAll('a', object.data.text)`,
		"cel.bind(x, [], x + [1] + x).size() > math.greatest([1, 2]) + math.bitShiftLeft(1, 3)", "image(object.data.text).tag() == sha256(base64.encode(b'a'))",
		"resource.List(resource.ToGVR('v1', 'ConfigMap'), 'ci', {'a': object.data.text}).items.all(i, resource.Get('v1', 'pods', 'ci', 'a') != i)"))
}

func FuzzCleanupPolicy(f *testing.F) {
	fuzzPolicies(f, cleaning, []string{
		inJMESPath("EXPRESSION"),
		`context: [{name: a, variable: {jmesPath: EXPRESSION, default: [1]}}, {name: b, apiCall: {urlPath: "/api/v1/namespaces/{{ request.namespace }}/pods?limit=1", jmesPath: "items[?a > '{{ a }}']"}}],
  conditions: {any: [{key: "{{ a }}", operator: AnyNotIn, value: "1-1Gi"}, {key: {"{{ a }}": "{{ b }}"}, operator: DurationLessThan, value: 1}]}`,
		`exclude: {all: [{resources: {kinds: ["*/v1/P*/*"], names: ["*?"], annotations: {"t*": "?"}, selector: {matchLabels: {"*": a}}}}]}, conditions: {all: [{key: "a{{ EXPRESSION }}", operator: GreaterThan, value: 1.0.0}]}`,
	}, []string{
		"parse_yaml(target.data.text).*[] | [::-1] | sort_by(@, &to_string(@))", "divide(multiply(target.data.text, `1e3`), `0.1`) || modulo('1h', '7s') || sum(['1', '1n'])",
		"regex_replace_all(target.data.text, 'abcc', '$1') | split(@, '') | map(&[@, {a: @}], @)", "time_since('', time_add(target.data.text, '1h'), '') == time_parse('1', '5')",
		"items(target, 'k', 'v')[?contains(keys(@), 'k') && !(v == `1`)].k | join(',', @)", "semver_compare(target.data.text, '>1.x || !1.0.0') && pattern_match('*', images.containers)",
		"merge(parse_json(target.data.text), object_from_lists(['a'], [`1`])) | lookup(@, 'a') | round(@, `2`)", "x509_decode(base64_decode(truncate(trim(target.data.text, 'a'), `9`)))",
	})
}

func fuzzSchedules(f *testing.F, policy func(string) string, zones bool, schedules ...string) {
	for i, schedule := range schedules {
		f.Add(schedule, []string{"UTC", "Pacific/Apia", "America/Sao_Paulo", "Australia/Lord_Howe"}[i%4], uint32(1_325_100_000+i*40_000_000))
	}
	f.Fuzz(func(t *testing.T, schedule, zone string, from uint32) {
		content := parse(t, policy(""))
		spec, _ := content["spec"].(map[string]any)
		if spec["schedule"] = schedule; zones {
			spec["timeZone"] = zone
		}
		exercise(t, content, "", time.Unix(int64(from), 0))
	})
}

func FuzzExpirySchedule(f *testing.F) {
	fuzzSchedules(f, expiring, true, "0 2 * * mon-fri", "* * 31 * *", "*/7 0 29 2 *", "30 2 1-7 oct sun", "@every 90s", "@weekly", "TZ=UTC", "0 0 30 2 *", "1-5/2,9 * ? * 6")
}

func FuzzKyvernoSchedule(f *testing.F) {
	fuzzSchedules(f, cleaning, false, "0 2 * * mon-fri", "* * * * * * *", "0 0 L * *", "0 0 15W 2 *", "0 0 LW * 5#3", "0 0 0 * * 5L 2030-2040/3", "@hourly", "TZ=UTC", "CRON_TZ=", "5-1 */7 31 2,4 ?")
}
