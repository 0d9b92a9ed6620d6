package jmes

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

var now = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

// search takes ~ for the backtick, which a Go raw string cannot hold.
func search(t *testing.T, source string, input any) (any, error) {
	t.Helper()
	expression, err := Compile(new(budget.Budget), strings.ReplaceAll(source, "~", "`"))
	require.NoError(t, err, source)
	return expression.Search(new(budget.Budget), input, now)
}

func TestEachFunctionGivesWhatKyvernosDoes(t *testing.T) {
	table := map[string]string{
		`[time_now_utc(), time_utc(time_now())]`:                                         `["2030-01-02T03:04:05Z", "2030-01-02T03:04:05Z"]`,
		`[time_diff(t, time_now()), time_since('', t, '')]`:                              `["27h4m5s", "27h4m5s"]`,
		`time_since('2006-01-02', '2030-01-03', '2030-01-01')`:                           `"-48h0m0s"`,
		`[time_add(t, '90m'), time_truncate(time_now_utc(), '2h'), time_to_cron(t)]`:     `["2030-01-01T01:30:00Z", "2030-01-02T02:00:00Z", "0 0 1 1 2"]`,
		`[time_parse('Jan 2006', 'Feb 2030'), time_parse('1', '86400')]`:                 `["2030-02-01T00:00:00Z", "1970-01-02T00:00:00Z"]`,
		`[time_before(t, t), time_after(time_now(), t), time_between(t, t, time_now())]`: `[false, true, false]`,

		`[compare('a', 'b'), equal_fold('a', 'A'), to_upper('a'), to_lower('A'), to_boolean('TRUE')]`:     `[-1, true, "A", "a", true]`,
		`[replace('aaa', 'a', 'b', ~2~), replace('aa', 'a', 'b', ~-1~), replace_all('aa', 'a', '')]`:      `["bba", "bb", ""]`,
		`[trim('-a+', '+-'), trim_prefix('aab', 'a'), truncate('éab', ~2~), truncate('a', ~-1~)]`:         `["a", "ab", "éa", ""]`,
		`[split('a,b', ','), split('', ','), join('-', ['a', 'b']), path_canonicalize('/a/../b/')]`:       `[["a", "b"], [""], "a-b", "/b"]`,
		`[regex_match('^1\d', ~12~), pattern_match('a*', 'a/b'), pattern_match('a', 'ab')]`:               `[true, true, false]`,
		`[regex_replace_all('(a)', 'ab', '$1$1'), regex_replace_all_literal('1', ~12~, '$1')]`:            `["aab", "$12"]`,
		`[label_match({a: 'b'}, {a: 'b', c: 'd'}), label_match(~{}~, ~{}~), label_match({a: 'b'}, ~{}~)]`: `[true, true, false]`,

		`[add(~1~, ~2~), add('1Ki', '1Ki'), add('1h', '30s'), add('5m', '5'), subtract('1h', '1s'), subtract('2Gi', '1Gi')]`: `[3, "2Ki", "1h0m30s", "5005m", "59m59s", "1Gi"]`,
		`[sum(~[1, 2]~), sum(['1Mi', '1Mi']), multiply(~2~, '1h'), multiply('1Gi', ~1.5~), multiply(~2~, ~3~)]`:              `[3, "2Mi", "2h0m0s", "1536Mi", 6]`,
		`[divide(~1~, ~4~), divide('1h', '900s'), divide('1h', ~4~), divide('1Gi', '512Mi'), divide('1Gi', ~4~)]`:            `[0.25, 4, "15m0s", 2, "256Mi"]`,
		`[modulo(~7~, ~4~), modulo('1h', '7s'), modulo('5Ki', '2Ki'), round(~2.345~, ~1~), round(~-2.5~, ~0~)]`:              `[3, "2s", "1Ki", 2.3, -3]`,

		`[base64_encode('a'), base64_decode('YQ=='), md5('a'), truncate(sha1('a'), ~4~), truncate(sha256('a'), ~4~)]`:     `["YQ==", "a", "0cc175b9c0f1b6a831c399e269772661", "86f7", "ca97"]`,
		`[parse_json('{"a": 1}').a, parse_yaml('a: [1]').a[0] > ~0~]`:                                                     `[1, true]`,
		`[lookup({a: 'b'}, 'a'), lookup(['x'], ~0~), lookup(['x'], ~1~), lookup(~{}~, 'a')]`:                              `["b", "x", null, null]`,
		`[items({b: ~1~, a: ~2~}, 'k', 'v'), items(['x'], 'k', 'v'), object_from_lists(['a', 'b'], ['c'])]`:               `[[{"k": "a", "v": 2}, {"k": "b", "v": 1}], [{"k": 0, "v": "x"}], {"a": "c", "b": null}]`,
		`[semver_compare('1.2.3', '>=1.2.x <2.0.0'), semver_compare('bad', '<0.0.1'), semver_compare('1.0.0', '!1.0.0')]`: `[true, true, false]`,
		`[image_normalize('nginx'), image_normalize('localhost/a:1'), image_normalize('a/b')]`:                            `["docker.io/nginx:latest", "localhost/a:1", "docker.io/a/b:latest"]`,
	}
	var called string
	for source, want := range table {
		result, err := search(t, source, map[string]any{"t": "2030-01-01T00:00:00Z"})
		require.NoError(t, err, source)
		encoded, err := json.Marshal(result)
		require.NoError(t, err)
		assert.JSONEq(t, want, string(encoded), source)
		called += source
	}
	own := new(run).functions()
	assert.Len(t, own, 50, "Kyverno's 51, less random and is_external_url, and join")
	for name := range own {
		assert.Contains(t, called+"x509_decode(", name+"(")
	}
}

func TestACertificateIsDecoded(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	require.NoError(t, err)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{NotAfter: now}, &x509.Certificate{}, key.Public(), key)
	require.NoError(t, err)
	result, err := search(t, "x509_decode(@).[NotAfter, PublicKey.N]", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	require.NoError(t, err)
	assert.Equal(t, []any{"2030-01-02T03:04:05Z", key.N.String()}, result)
}

func TestArgumentsThatDoNotFitAreAnError(t *testing.T) {
	for _, source := range []string{
		"to_upper(missing)", "to_upper(~1~)", "to_upper()", "time_now('a')", "to_boolean('yes')", "time_add(time_now(), '1d')", "time_diff('a', 'b')",
		"add(~1~, '1')", "add('1h', '5m')", "sum(~[]~)", "multiply('1h', '1h')", "divide(~1~, ~0~)", "divide('1h', ~0~)", "divide('1Gi', ~0~)", "divide(~1~, '1h')",
		"modulo(~1.5~, ~1~)", "modulo(~1~, ~0~)", "modulo('1Ki', '0')", "round(~1~, ~-1~)", "add('2562047h', '2562047h')", "regex_match('(', 'a')",
		"semver_compare('1.0.0', 'new')", "lookup('a', 'a')", "base64_decode('!')", "x509_decode('a')", "join('', [~1~])", "merge('a')", "contains([~{}~], ~{}~)",
	} {
		_, err := search(t, source, map[string]any{})
		require.Error(t, err, source)
	}
	for _, source := range []string{"&a", "abs(&a)", "map(a, b)", "sort_by(&a, &b)", "max_by(a)"} {
		_, err := Compile(new(budget.Budget), source)
		require.ErrorContains(t, err, "&", source)
	}
}

func TestASearchThatWouldBuildTooMuchIsStopped(t *testing.T) {
	for _, source := range []string{
		"[@]" + strings.Repeat(" | [@, @][]", 60),
		"(" + strings.Repeat("[@, @] | ", 60) + "to_string(@))[] || 'swallowed'",
		"replace_all(@, '', @)", "regex_replace_all('', @, @)", "join(@, split(@, ''))",
		strings.Repeat("~[1,1,1,1,1,1,1,1,1,1]~[?", 12) + "@" + strings.Repeat("]", 12),
	} {
		_, err := search(t, source, strings.Repeat("x", 20_000))
		require.ErrorContains(t, err, "cost limit", source)
	}
}

func TestSortingLeavesTheInputAlone(t *testing.T) {
	input := []any{"b", "a"}
	sorted, err := search(t, "sort_by(@, &@)", input)
	require.NoError(t, err)
	assert.Equal(t, []any{"a", "b"}, sorted)
	assert.Equal(t, []any{"b", "a"}, input)
}
