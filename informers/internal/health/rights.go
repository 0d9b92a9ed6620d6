package health

import (
	"log/slog"
	"slices"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
)

// ReportRights logs which resources lapse expires, which it only reads and which it cannot see, whenever that changes.
func (r *Reporter) ReportRights(previous, next *access.Permissions) {
	before, after := r.classify(previous), r.classify(next)
	if !slices.Equal(before.expired, after.expired) || previous.Grants == nil {
		if len(after.expired) == 0 {
			r.config.Log.Warn("no resource can expire yet: grant get, list, watch and delete on some " + decide.GrantAdvice)
		} else {
			r.config.Log.Info("expiring labelled objects", slog.Any("resources", after.expired))
		}
	}
	if !slices.Equal(before.readOnly, after.readOnly) && len(after.readOnly) > 0 {
		r.config.Log.Info("some resources are only read: to have them expire too, grant delete "+decide.GrantAdvice, slog.Any("resources", after.readOnly))
	}
	if !slices.Equal(before.unlisted, after.unlisted) && len(after.unlisted) > 0 {
		r.config.Log.Info("some resources cannot be listed, so protected objects among them do not hold back their owners or Namespaces",
			slog.Any("resources", after.unlisted))
	}
	r.config.Metrics.Unlisted.Set(float64(len(after.unlisted)))
	r.config.Metrics.Resource.Reset()
	for where, grant := range next.Grants {
		if resource := where.Resource; grant.Verbs.Has(decide.Delete) && r.config.Scope.HasResource(resource) {
			r.config.Metrics.Resource.WithLabelValues(resource.String(), resource.Group, resource.Version, resource.Resource, resource.Kind).Set(1)
		}
	}
}

type classes struct{ expired, readOnly, unlisted []string }

func (r *Reporter) classify(current *access.Permissions) classes {
	best := map[*decide.Resource]decide.Verbs{}
	for where, grant := range current.Grants {
		if !grant.OfTenant {
			best[where.Resource] |= grant.Verbs & decide.VerbsToExpire
		}
	}
	var sorted classes
	for _, resource := range current.SortedExpirable() {
		switch verbs := best[resource]; {
		case !verbs.Has(decide.List):
			sorted.unlisted = append(sorted.unlisted, resource.String())
		case !r.config.Scope.HasResource(resource) || r.config.Guards.Resources.Include(resource):
		case verbs == decide.VerbsToExpire:
			sorted.expired = append(sorted.expired, resource.String())
		case verbs == decide.VerbsToRead:
			sorted.readOnly = append(sorted.readOnly, resource.String())
		}
	}
	return sorted
}
