package operator

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

// holding returns the operators, of those named, that hold for "key ; value" in JSON. 1 is an integer and 1.0 a float.
func holding(t *testing.T, pair string, names ...string) string {
	t.Helper()
	var sides []any
	require.NoError(t, json.Unmarshal([]byte("["+strings.Replace(pair, " ; ", ",", 1)+"]"), &sides), pair)
	var found []string
	for _, name := range names {
		operator, err := Parse(name)
		require.NoError(t, err)
		holds, err := operator.Holds(new(budget.Budget), sides[0], sides[1])
		require.NoError(t, err)
		if holds {
			found = append(found, name)
		}
	}
	return strings.Join(found, " ")
}

func TestEqualityTakesTheFirstRuleThatApplies(t *testing.T) {
	for want, pairs := range map[string][]string{
		"Equals": {
			`true ; true`, `[] ; []`, `{"a": ["b"]} ; {"a": ["b"]}`, `1 ; 1.0`, `1 ; "1"`, `1.5 ; "1.50"`, `"1h" ; "60m"`, `"1m" ; 60`, `"1Gi" ; "1024Mi"`,
			`"1.10" ; "1.1"`, `"a/b" ; "a*"`, `"é" ; "?"`, `"" ; ""`, `"" ; "*"`, `"[a]\\" ; "[a]\\*"`, `"1e999999999" ; "1e999999999"`,
		},
		"NotEquals": {`true ; "true"`, `["a"] ; ["*"]`, `"5" ; 5`, `"5" ; "*"`, `"a*" ; "ab"`, `"A" ; "a"`, `60 ; "1m"`, `"0s" ; "0"`, `"a" ; null`, `1 ; true`},
		"":          {`null ; null`, `null ; "a"`, `[1] ; [1.0]`, `1 ; "1.0"`},
	} {
		for _, pair := range pairs {
			assert.Equal(t, want, holding(t, pair, "Equals", "NotEquals"), pair)
		}
	}
}

func TestOrderTakesTheFirstRuleThatApplies(t *testing.T) {
	for want, pairs := range map[string][]string{
		"LessThan LessThanOrEquals":            {`1 ; 2.5`, `1 ; "2"`, `59 ; "1m"`, `"5" ; "1h"`, `"59m" ; "1h"`, `"30s" ; 31`, `"1G" ; "1Gi"`, `"9" ; 10`, `"1.9.0" ; "1.10.0"`, `"1.10" ; "1.9"`},
		"GreaterThan GreaterThanOrEquals":      {`"48h" ; "0h0m30s"`, `"50" ; "6"`, `1 ; "0"`},
		"GreaterThanOrEquals LessThanOrEquals": {`2 ; 2.0`, `60.9 ; "1m"`},
		"": {
			`"2030-01-01T00:00:00Z" ; "2020-01-01T00:00:00Z"`, `"200h" ; "7d"`, `"1h" ; "0"`, `"v1.2.0" ; "v1.1.0"`, `"1Gi" ; 5`, `true ; false`, `[2] ; [1]`,
			`null ; 1`, `1 ; null`, `"NaN" ; 1`,
		},
	} {
		for _, pair := range pairs {
			assert.Equal(t, want, holding(t, pair, "GreaterThan", "GreaterThanOrEquals", "LessThan", "LessThanOrEquals"), pair)
		}
	}
	for pair, want := range map[string]string{
		`"2h" ; 60`: "DurationGreaterThan DurationGreaterThanOrEquals", `1 ; 2`: "DurationLessThan DurationLessThanOrEquals",
		`"0s" ; "0"`: "DurationGreaterThanOrEquals DurationLessThanOrEquals", `"5" ; 1`: "",
	} {
		assert.Equal(t, want, holding(t, pair, "DurationGreaterThan", "DurationGreaterThanOrEquals", "DurationLessThan", "DurationLessThanOrEquals"), pair)
	}
}

func TestMembershipTakesEachFormOfSet(t *testing.T) {
	for want, pairs := range map[string][]string{
		"AnyIn AllIn": {
			`"ab" ; ["x", "a*"]`, `"a*" ; ["ab"]`, `1 ; [1.0]`, `true ; ["true"]`, `"ab" ; "a?"`, `5 ; "1-10"`, `"90m" ; "1h-2h"`, `"1536Mi" ; "1Gi-2Gi"`, `-1 ; "-2--1"`,
			`"a" ; "[\"a\"]"`, `5 ; "5"`, `["a", "b"] ; ["*"]`, `[1, 2] ; "1-2"`, `["a"] ; "a"`, `["5"] ; "5"`, `["ab"] ; "[\"a*\"]"`,
		},
		"AnyNotIn AllNotIn": {`"a" ; []`, `"a" ; "b"`, `11 ; "1-10"`, `"a" ; "1-10"`, `5 ; ["1-10"]`, `"ab" ; "[\"a*\"]"`, `5 ; ">1"`, `["a"] ; ["b"]`, `[11] ; "1-10"`},
		"AnyIn AnyNotIn":    {`["a", "b"] ; ["a"]`, `[1, 11] ; "1-10"`, `["a", "b"] ; "a"`, `[1, 2] ; 1`},
		"AllIn AllNotIn":    {`[] ; ["a"]`},
		"AllNotIn":          {`["a"] ; "1-10"`},
		"AnyIn":             {`[1] ; 1`},
		"":                  {`null ; ["a"]`, `"a" ; null`, `"a" ; "5"`, `1 ; "[1]"`, `1 ; 1`, `["a"] ; {}`, `["a"] ; "5"`, `{} ; []`, `1000000 ; [1000000.0]`},
	} {
		for _, pair := range pairs {
			assert.Equal(t, want, holding(t, pair, "AnyIn", "AllIn", "AnyNotIn", "AllNotIn"), pair)
		}
	}
}
