package rules

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/informers"
)

const (
	// Other changes wait for an update of the policies, so it starts no further compiling past these times. The next goes on.
	compilingInNamespace = 250 * time.Millisecond
	compilingInAll       = time.Second
	// maxNamespaceBytes bounds the compiled policies of one namespace.
	maxNamespaceBytes = 96 << 20
)

var errCrowded = fmt.Errorf("with it the policies of its namespace would take more than %d MiB: remove some, or shorten their expressions", maxNamespaceBytes>>20)

// compileAll returns each policy compiled, but for those that must wait for the next update.
func (s *Set) compileAll(view informers.View) map[types.UID]*Compiled {
	byNamespace := map[string][]*decide.Document{}
	for _, document := range view.Policies {
		byNamespace[document.Meta.Namespace] = append(byNamespace[document.Meta.Namespace], document)
	}
	all, spentInAll := map[types.UID]*Compiled{}, time.Duration(0)
	for namespace, documents := range byNamespace { // in a random order, so that none is always last
		slices.SortStableFunc(documents, func(a, b *decide.Document) int { return a.Created().Compare(b.Created()) })
		spent, room := time.Duration(0), maxNamespaceBytes
		for _, document := range documents {
			next := s.compiled[document.UID()]
			if !next.isOf(document, view.Exceptions) || errors.Is(next.Invalid, errCrowded) && next.bytes <= room {
				if namespace != "" && (spent > compilingInNamespace || spentInAll+spent > compilingInAll) {
					continue
				}
				began := s.config.Clock.Now()
				next = Compile(s.Compiler(Name(document)), document, view.Exceptions, nil)
				spent += s.config.Clock.Since(began)
			}
			if namespace == "" || next.bytes <= room {
				room -= next.bytes
			} else if next.Policy != nil {
				next = &Compiled{Document: document, Invalid: errCrowded, exceptions: next.exceptions, bytes: next.bytes}
			}
			all[document.UID()] = next
		}
		if namespace != "" {
			spentInAll += spent
		}
	}
	return all
}

// Compiler returns one that counts the panics of the rule, and logs the first.
func (s *Set) Compiler(rule string) policy.Compiler {
	return policy.Compiler{Panicked: func(failure *policy.Panic) {
		s.config.Metrics.PolicyPanics.WithLabelValues(string(failure.Stage)).Inc()
		if failure.Stack != "" {
			s.config.Log.Error(failure.Error(), slog.String("rule", rule), slog.String("stack", failure.Stack))
		}
		if failure.Stage == policy.Scheduling { // the policy is then invalid
			s.rebind.Store(true)
			s.outdated.Send()
		}
	}}
}
