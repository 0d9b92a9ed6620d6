package deleter

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// Kin is how the deleter learns what an object would go along with.
type Kin interface {
	// Key has no resource if that is not served.
	Key(decide.ObjectID) decide.Key
	Resolve(schema.GroupVersionKind) *decide.Resource
	// Ties returns nil for an object that does not exist. It may read.
	Ties(context.Context, decide.ObjectID) (*decide.Ties, error)
}

// kin implements decide.Kin for one task.
type kin struct {
	*Config
	task task
}

func (k kin) Resolve(kind schema.GroupVersionKind) *decide.Resource { return k.Reader.Resolve(kind) }

func (k kin) Ties(id decide.ObjectID) (*decide.Ties, error) { return k.Reader.Ties(k.task.ctx, id) }

func (k kin) Forecast(id decide.ObjectID) (decide.Verdict, error) {
	key := k.Reader.Key(id)
	if key.Resource == nil {
		return decide.Verdict{}, nil
	}
	return asIfPassed(k.Judge.Forecast(k.Reader.Records(key), k.Clock.Now())), nil
}

// asIfPassed has a forecast delete if only a reason that is about to pass keeps it.
func asIfPassed(forecast decide.Verdict) decide.Verdict {
	if !forecast.Deadline.IsZero() && (forecast.Transient || forecast.Reason.Halts()) {
		forecast.Reason = decide.Expired
	}
	return forecast
}

// endingOf returns how an object that is to go by that verdict really will. What cannot be read leaves the verdict standing.
func (d *Deleter) endingOf(t task, own decide.Verdict) decide.Ending {
	ties, complete := own.Record.Ties()
	if !complete && wake.Token(t.ctx, d.config.Clock, d.rechecks) {
		if read, _ := d.config.Reader.Ties(t.ctx, ties.ID); read != nil {
			ties = read
		}
	}
	own.Reason = decide.Expired
	return decide.NewEndings(kin{&d.config, t}, d.config.Clock.Now()).Of(ties, own)
}
