package policy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
)

func recording() (Compiler, *[]*Panic) {
	heard := new([]*Panic)
	return Compiler{Panicked: func(failure *Panic) { *heard = append(*heard, failure) }}, heard
}

func TestAPanicInCompilingFailsThePolicy(t *testing.T) {
	compiler, heard := recording()
	_, err := compiler.Compile(parse(t, deleting("")), []*decide.Document{nil})
	require.ErrorContains(t, err, "nil pointer dereference")
	require.Len(t, *heard, 1)
	assert.Equal(t, Compiling, (*heard)[0].Stage)
}

func TestAPanicInEvaluatingFailsOnlyThatObjectAndQuotesNoData(t *testing.T) {
	compiler, heard := recording()
	rule, err := compiler.rule(parse(t, deleting(inCEL("resource.List('v1', 'configmaps', '') != null || true"))))
	require.NoError(t, err)
	unlucky := configMap("")
	unlucky.Source = source(func(decide.Query) *decide.Reply { panic("hunter2") })
	for range 2 {
		outcome := rule.Evaluate(unlucky)
		assert.Equal(t, decide.EvaluationError, outcome.Reason)
		assert.NotContains(t, outcome.Detail, "hunter2")
	}
	assert.Equal(t, decide.NotYetDue, rule.Evaluate(configMap("{}")).Reason)
	require.Len(t, *heard, 2)
	assert.Equal(t, Evaluating, (*heard)[0].Stage)
	assert.Contains(t, (*heard)[0].Stack, "contain_test.go")
	assert.Empty(t, (*heard)[1].Stack)
}

// brokenTicks is a format whose schedule panics after a time.
type brokenTicks struct {
	format
	after time.Time
}

func (b brokenTicks) Rule([]*decide.Resource) (*decide.Rule, error) {
	return &decide.Rule{Schedule: b}, nil
}

func (b brokenTicks) Next(after time.Time) time.Time {
	if after.After(b.after) {
		panic("no tick")
	}
	return after.Add(time.Hour)
}

func TestAPanicInFindingATickEndsTheTicksAndFailsThePolicy(t *testing.T) {
	compiler, heard := recording()
	p := &Policy{format: brokenTicks{after: now}, panicked: compiler.Panicked}
	rule, err := p.Rule(nil)
	require.NoError(t, err)
	assert.Equal(t, now.Add(time.Hour), rule.Schedule.Next(now))
	assert.Equal(t, decide.NoTick(), rule.Schedule.Next(now.Add(time.Hour)))
	assert.Equal(t, decide.NoTick(), rule.Schedule.Next(now))
	_, err = p.Rule(nil)
	require.ErrorContains(t, err, `"schedule"`)
	assert.Len(t, *heard, 1)
}
