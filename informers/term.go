package informers

import "context"

// term numbers a period in which one process writes the status of policies. What it carries on from must have been
// read within that period.
type term struct {
	number int64
	over   context.Context
	end    context.CancelFunc
}

func newTerm(number int64) *term {
	t := &term{number: number}
	t.over, t.end = context.WithCancel(context.Background())
	return t
}

// BeginTerm has every policy listed again. View.Term then gives the number for it; at first that is 0.
func (c *Cluster) BeginTerm(number int64) { c.term.Swap(newTerm(number)).end() }

// policyTerms comes before policies, so that no policy is taken for newer than it is.
func (l *layout) policyTerms() map[*watcher]int64 {
	terms := map[*watcher]int64{}
	for key, w := range l.watchers {
		if key.purpose == forPolicies {
			terms[w] = w.listedIn.Load()
		}
	}
	return terms
}
