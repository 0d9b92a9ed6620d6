package expiry

import (
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/rollout"
	"github.com/kube-lapse/lapse/decide/uses"
)

// relate sets what the rule needs of other objects.
func (p *Policy) relate(rule *decide.Rule, served []*decide.Resource) {
	if p.Spec.Keep != nil {
		rule.KeepNewest = int(p.Spec.Keep.Newest)
	}
	follows := func(*decide.Resource) bool { return false }
	switch p.from() {
	case v1alpha1.Unused:
		rule.From, follows = decide.FromUnused, uses.MayHold
	case v1alpha1.LastDeployed:
		if !rule.Resources[0].IsReleases() { // each revision of a release is new
			rule.From, follows = decide.FromLastDeployed, rollout.Shows
		}
	}
	for _, resource := range served {
		if follows(resource) {
			rule.Follows = append(rule.Follows, resource)
		}
	}
	if p.groupsByOwner() && !p.anyOwner && len(p.owners) == 0 {
		rule.Notes = append(rule.Notes, "it deletes nothing, as it groups by owner and allows none: list the owner's kind in allowedOwners")
	}
	for _, resource := range rule.Resources {
		if resource.String() == "backups.velero.io" {
			rule.Notes = append(rule.Notes, "deleting a Velero Backup leaves its data, and Velero makes the object again: use Velero's own ttl to remove backups")
		}
	}
}
