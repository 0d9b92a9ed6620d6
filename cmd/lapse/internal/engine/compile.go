package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
	"github.com/kube-lapse/lapse/decide/policy"
)

const (
	// Labels wait for an update of the policies, so it starts no further compiling past these times. The next goes on.
	compilingInNamespace = 250 * time.Millisecond
	compilingInAll       = time.Second
	// maxNamespaceBytes bounds the compiled policies of one namespace.
	maxNamespaceBytes = 96 << 20
)

var errCrowded = fmt.Errorf("with it the policies of its namespace would take more than %d MiB: remove some, or shorten their expressions", maxNamespaceBytes>>20)

// compilation is one generation of a policy, with its exceptions. It is immutable.
type compilation struct {
	record     *decide.Record
	exceptions []*decide.Record
	compiled   *policy.Policy
	invalid    error
	bytes      int
}

func (c *compilation) isOf(record *decide.Record, exceptions []*decide.Record) bool {
	return c != nil && record.SamePolicy(c.record) && slices.EqualFunc(exceptions, c.exceptions, (*decide.Record).SamePolicy)
}

// compileAll returns the compilation of each policy, but for those that must wait for the next update.
func (s *policySet) compileAll(records []*decide.Record) map[types.UID]*compilation {
	exceptions, byNamespace := slices.DeleteFunc(slices.Clone(records), IsPolicy), map[string][]*decide.Record{}
	for _, record := range records {
		if namespace := record.Key().Namespace(); IsPolicy(record) {
			byNamespace[namespace] = append(byNamespace[namespace], record)
		}
	}
	all, spentInAll := map[types.UID]*compilation{}, time.Duration(0)
	for namespace, policies := range byNamespace { // in a random order, so that none is always last
		slices.SortFunc(policies, func(a, b *decide.Record) int {
			return cmp.Or(a.Created().Compare(b.Created()), strings.Compare(a.Key().String(), b.Key().String()))
		})
		spent, room := time.Duration(0), maxNamespaceBytes
		for _, record := range policies {
			next, own := s.compilations[record.UID()], kyverno.ExceptionsTo(record, exceptions)
			if !next.isOf(record, own) || next.compiled == nil && next.bytes > 0 && next.bytes <= room {
				if namespace != "" && (spent > compilingInNamespace || spentInAll+spent > compilingInAll) {
					continue
				}
				began := s.clock.Now()
				next = s.compile(record, own)
				spent += s.clock.Since(began)
			}
			if namespace == "" || next.bytes <= room {
				room -= next.bytes
			} else if next.compiled != nil {
				next = &compilation{record: record, exceptions: own, invalid: errCrowded, bytes: next.bytes}
			}
			all[record.UID()] = next
		}
		if namespace != "" {
			spentInAll += spent
		}
	}
	return all
}

func (s *policySet) compile(record *decide.Record, exceptions []*decide.Record) *compilation {
	c := &compilation{record: record, exceptions: exceptions}
	if c.compiled, c.invalid = s.compiler(RuleName(record)).Compile(record.Body(), exceptions); c.invalid == nil {
		c.bytes = c.compiled.Bytes
	}
	return c
}

// compiler returns one that counts the panics of the rule, and logs the first.
func (e *Engine) compiler(rule string) policy.Compiler {
	return policy.Compiler{Panicked: func(failure *policy.Panic) {
		e.metrics.PolicyPanics.WithLabelValues(string(failure.Stage)).Inc()
		if failure.Stack != "" {
			e.config.Log.Error(failure.Error(), slog.String("rule", rule), slog.String("stack", failure.Stack))
		}
		if failure.Stage == policy.Scheduling {
			e.cluster.RefreshSoon() // the policy is then invalid
		}
	}}
}
