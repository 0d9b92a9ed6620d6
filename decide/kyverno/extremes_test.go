package kyverno

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide/internal/budget"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/jmes"
)

// shape makes a value of about n bytes that is hard on some function.
type shape func(n int) any

// kind is the shapes of one type of argument. The first two are the plain ones.
type kind struct {
	name   string
	shapes []shape
}

func repeating(prefix, unit, suffix string) shape {
	return func(n int) any { return prefix + strings.Repeat(unit, max(1, n/len(unit))) + suffix }
}

func constant(value any) shape { return func(int) any { return value } }

func listOf(item func(i int) any) shape {
	return func(n int) any {
		list := make([]any, max(1, n/budget.ItemBytes))
		for i := range list {
			list[i] = item(i)
		}
		return list
	}
}

func jsonKinds(number func(int64) any) []kind {
	long := strings.Repeat("a", 1<<16)
	doubled := func(n int) any { // small in memory, and vast if written out
		var list any = []any{long}
		for ; n > 8; n /= 2 {
			list = []any{list, list}
		}
		return list
	}
	return []kind{
		{"text", []shape{
			repeating("", "a", ""), constant("a"), constant(""), func(n int) any { return repeating("", "a", "b")(n / 2) },
			repeating("", "é\x00", ""), repeating("", "9", ""), constant("1e9999"), constant("1e-999999999"), repeating("", "1s", ""),
			repeating("[", "{},", "1]"), repeating("", "[", ""), repeating("[&a "+long+",", "*a,", "1]"), repeating("", "- ", ""),
			constant("a*b|a"), repeating("", "a{1000}", ""), repeating("", `\pL`, ""), repeating("(?i)", `[B-\x{1e000}]`, ""), repeating("", "(a?)", ""),
			repeating("", `$0\0`, ""), repeating("", "*a", "b"), repeating("", "%.999999f", ""), constant("%s"), constant("2030-01-01T00:00:00Z"), constant("true"),
			repeating("1.0.0-", "a.", "a"), repeating("", ">1.0.0 ", "<2.0.0"), repeating("https://a/?", "a=b&", ""),
		}},
		{"number", []shape{constant(number(1)), func(n int) any { return number(int64(n / budget.ItemBytes)) }, constant(number(-1)), constant(number(math.MaxInt64))}},
		{"list", []shape{
			listOf(func(i int) any { return number(int64(-i)) }), listOf(func(i int) any { return fmt.Sprint(i * 7919 % 100_003) }),
			listOf(func(int) any { return long }), listOf(func(int) any { return "1e999" }), listOf(func(int) any { return map[string]any{} }), doubled,
		}},
		{"map", []shape{
			func(n int) any {
				fields := map[string]any{}
				for i := range max(1, n/budget.EntryBytes) {
					fields[fmt.Sprint(i)] = "a"
				}
				return fields
			},
			constant(map[string]any{}), func(n int) any { return map[string]any{"a": doubled(n)} },
		}},
	}
}

// callable is a function of one language, with a way to call it.
type callable struct {
	name string
	call func(b *budget.Budget, arguments []any) error
	// takes reports whether a call's error, if any, shows that its arguments were of the right types.
	takes   func(error) bool
	arities []int
	kinds   []kind
}

func (f callable) isJMESPath() bool { return strings.HasPrefix(f.name, "jmespath:") }

func celCall(tb testing.TB, name string, b *budget.Budget, arguments ...any) (any, error) {
	env, err := celEnvironment(false)
	require.NoError(tb, err)
	// An operator has no name that can be written, so the call is put in the place of another expression.
	tree, _ := env.Parse("null")
	factory, variables := ast.NewExprFactory(), map[string]any{}
	var names []ast.Expr
	for i, argument := range arguments {
		variables[fmt.Sprint("a", i)], names = argument, append(names, factory.NewIdent(int64(10+i), fmt.Sprint("a", i)))
	}
	tree.NativeRep().Expr().SetKindCase(factory.NewCall(1, name, names...))
	program, err := env.Plan(new(budget.Budget), name, tree)
	require.NoError(tb, err)
	return program.Eval(b, variables)
}

func celFunctions(tb testing.TB) (all []callable) {
	made := func(name string, from ...shape) kind {
		var shapes []shape
		for _, each := range from {
			shapes = append(shapes, func(n int) any {
				for ; ; n /= 2 { // the largest that the budget allows
					if value, err := celCall(tb, name, new(budget.Budget), each(n)); err == nil || n == 0 {
						require.NoError(tb, err, name)
						return value
					}
				}
			})
		}
		return kind{name, shapes}
	}
	kinds := append(jsonKinds(func(n int64) any { return n }),
		kind{"double", []shape{constant(1e308)}}, kind{"bool", []shape{constant(true)}}, kind{"uint", []shape{constant(uint64(1))}},
		kind{"optionals", []shape{listOf(func(int) any { return types.OptionalOf(types.True) })}},
		made("bytes", repeating("", "a", "")), made("optional.of", repeating("", "a", "")), made("url", repeating("https://a/?", "a=b&", "")),
		made("semver", repeating("1.0.0-", "a.", "a")), made("quantity", constant("1e999"), constant("1n")), made("image", constant("a/b:c")),
		made("ip", constant("::1")), made("cidr", constant("::/0")), made("duration", constant("1h")), made("timestamp", constant("2030-01-01T00:00:00Z")))
	format, err := celCall(tb, "format.uri", new(budget.Budget))
	require.NoError(tb, err)
	kinds = append(kinds, kind{"format", []shape{constant(format)}})

	env, err := celEnvironment(false)
	require.NoError(tb, err)
	// The first is no call, and the second works only in a loop. No expression can make the next four, nor come by an
	// authorizer. Lookups have their own tests.
	skipped := strings.Fields(`_?_:_ cel.@mapInsert cel.@block __not_strictly_false__ _in_ in allowed check error errored fieldSelector group labelSelector name namespace
		path reason resource serviceAccount subresource Get get List list ToGVR toGVR`)
	for name, declared := range env.Functions() {
		f := callable{name: name, kinds: kinds, takes: func(err error) bool {
			return err == nil || !strings.Contains(err.Error(), "no such overload") && !strings.Contains(err.Error(), "no such key")
		}}
		f.call = func(b *budget.Budget, arguments []any) error {
			_, err := celCall(tb, name, b, arguments...)
			return err
		}
		for _, overload := range declared.OverloadDecls() {
			f.arities = append(f.arities, len(overload.ArgTypes()))
		}
		if f.arities = slices.Compact(slices.Sorted(slices.Values(f.arities))); !slices.Contains(skipped, name) {
			all = append(all, f)
		}
	}
	return all
}

func jmesFunctions() (all []callable) {
	for _, name := range jmes.FunctionNames() {
		call := func(b *budget.Budget, arguments []any) error {
			var names []string
			for i := range arguments {
				names = append(names, fmt.Sprintf("@[%d]", i))
			}
			if name == "map" {
				names = slices.Insert(names, 0, "&@")
			} else if strings.HasSuffix(name, "_by") {
				names = append(names, "&@")
			}
			expression, err := jmes.Compile(new(budget.Budget), name+"("+strings.Join(names, ", ")+")")
			if err == nil {
				_, err = expression.Search(b, arguments, now)
			}
			return err
		}
		all = append(all, callable{"jmespath:" + name, call, func(err error) bool { return err == nil }, []int{0, 1, 2, 3, 4}, jsonKinds(func(n int64) any { return float64(n) })})
	}
	return all
}

// signatures calls the function with small values of every kind in every place, and returns the kinds that it takes.
func (f callable) signatures() (found [][]kind) {
	var extend func(signature []kind, arity int)
	extend = func(signature []kind, arity int) {
		if len(signature) < arity {
			kinds := f.kinds
			if arity > 2 {
				kinds = kinds[:4] // those of JSON
			}
			for _, next := range kinds {
				extend(append(slices.Clip(signature), next), arity)
			}
			return
		}
		for variant := range len(f.kinds[0].shapes) {
			var arguments []any
			for _, each := range signature {
				arguments = append(arguments, each.shapes[variant%len(each.shapes)](8))
			}
			if err := f.call(new(budget.Budget), arguments); f.takes(err) {
				found = append(found, signature)
				return
			} else if variant > 0 && (!f.isJMESPath() || arity > 0 && signature[0].name != "text") {
				return
			}
		}
	}
	for _, arity := range f.arities {
		extend(nil, arity)
	}
	if len(found) == 0 && f.isJMESPath() { // it takes only text of some form, which its errors do not tell from a wrong type
		return [][]kind{{f.kinds[0]}, {f.kinds[0], f.kinds[0]}}
	}
	return found
}

// choices gives each argument all of its shapes in turn, while each of the others is one of its plain ones.
func choices(signature []kind) (all [][]int) {
	seen := map[string][]int{}
	for place := range signature {
		for varied := range signature[place].shapes {
			for plain := range 1 << len(signature) {
				choice := make([]int, len(signature))
				for i := range choice {
					choice[i] = plain >> i & 1 % len(signature[i].shapes)
				}
				choice[place] = varied
				seen[fmt.Sprint(choice)] = choice
			}
		}
	}
	return slices.Collect(maps.Values(seen))
}

func TestEachFunctionHasAPriceAndPanicsOnNoTypeOfArgument(t *testing.T) {
	t.Parallel()
	for _, f := range celFunctions(t) {
		assert.NotPanics(t, func() { assert.NotEmpty(t, f.signatures(), "%s takes none of the samples", f.name) }, f.name)
	}
}

// BenchmarkLargestArguments calls each function with the largest arguments that a budget could have built, and with ever
// smaller ones until the budget allows the call. It reports the slowest call, and the most that one allocates.
func BenchmarkLargestArguments(b *testing.B) {
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	values := map[string]any{}
	arguments := func(f callable, signature []kind, choice []int, size int) (given []any) {
		for i, each := range signature {
			key := fmt.Sprint(each.name, choice[i], "@", size, f.isJMESPath() && each.name != "text")
			if values[key] == nil {
				values[key] = each.shapes[choice[i]](size)
			}
			given = append(given, values[key])
		}
		return given
	}
	functions := append(celFunctions(b), jmesFunctions()...)
	slices.SortFunc(functions, func(x, y callable) int { return cmp.Compare(x.name, y.name) })
	for _, f := range functions {
		b.Run(f.name, func(b *testing.B) {
			signatures := f.signatures()
			if len(signatures) > 24 { // it takes anything, so it is tried on arguments of one kind
				signatures = slices.DeleteFunc(signatures, func(kinds []kind) bool { return len(kinds) > 2 || len(kinds) == 2 && kinds[0].name != kinds[1].name })
			}
			var slowest time.Duration
			var most uint64
			var slowestCall, largestCall string
			for b.Loop() {
				for _, signature := range signatures {
					for _, choice := range choices(signature) {
						for size, refused := budget.MaxBytes/3, true; refused && size >= 512; size /= 4 {
							given, what := arguments(f, signature, choice, size), fmt.Sprint(choice, " of ", size, " bytes")
							spent, before, began := new(budget.Budget), allocated(), time.Now()
							_ = f.call(spent, given) // any result will do
							if took := time.Since(began); took > slowest {
								slowest, slowestCall = took, what
							}
							if bytes := allocated() - before; bytes > most {
								most, largestCall = bytes, what
							}
							refused = spent.Err() != nil
						}
					}
				}
			}
			b.ReportMetric(slowest.Seconds(), "s-at-most")
			b.ReportMetric(float64(most>>20), "MiB-at-most")
			b.Logf("slowest: %s; largest: %s", slowestCall, largestCall)
		})
	}
}
