package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

// oracleCensus is the number of versions after which the oracle looks for objects that are due and held.
const oracleCensus = 200

// The cases that a run must have had, beside a deletion of each resource.
const (
	oracleDeletedAfterGrace = "deleted: counted from a change"
	oracleDeletedOwner      = "deleted: an owner with its dependents"
	oracleDeletedOrphaning  = "deleted: an owner that orphans a protected object"
	oracleDeletedWithVolume = "deleted: a claim with its volume"
	oracleDeletedRetaining  = "deleted: a claim whose protected volume is retained"
	oracleHeldDeep          = "held: through three links or more"
	oracleHeldByCustom      = "held: by a custom object"
	oracleHeldClusterScoped = "held: a cluster-scoped owner"
	oracleHeldAfterAdoption = "held: after an adoption"
	oracleCollected         = "gone: by Kubernetes' controllers"
)

// oracleRelationRules are those whose deadlines rest on other objects.
var oracleRelationRules = []string{oracleDeletedUnused, oracleDeletedDisplaced}

func oracleUnderFaults(rule string) string { return "deleted: " + rule + ", under faults" }

// oracleFinding is a wrong deletion or a missed one.
type oracleFinding struct {
	about *oracleVersion
	text  string
}

type oracleReport struct {
	deleted, underFaults           int
	wrong                          []oracleFinding
	longestLag, longestRelationLag time.Duration
	cases                          map[string]int
}

// lacking names what has not occurred, and without which the run proves too little.
func (r *oracleReport) lacking() []string {
	wanted := []string{
		"deleted: by a duration", "deleted: by an instant", "deleted: by a policy", oracleDeletedAfterGrace, oracleDeletedOwner,
		oracleDeletedOrphaning, oracleDeletedWithVolume, oracleDeletedRetaining,
		oracleHeldDeep, oracleHeldByCustom, oracleHeldClusterScoped, oracleHeldAfterAdoption, oracleCollected,
		oracleDeletedAfterUse, oracleHeldNewest, oracleHeldUnfinished,
		oracleHeldByUse + "a Pod", oracleHeldByUse + "a template", oracleHeldByUse + "a custom object",
	}
	for _, rule := range oracleRelationRules {
		wanted = append(wanted, "deleted: by being "+rule, oracleUnderFaults(rule))
	}
	for _, name := range []string{oracleHeldItself, oracleHeldByNamespace, oracleHeldByDependent, oracleHeldByContents, oracleHeldByVolume, oracleHeldByPod} {
		wanted = append(wanted, "held: by "+name)
	}
	for _, kind := range modelExpiringKinds {
		wanted = append(wanted, "deleted: "+kind.String())
	}
	if 4*r.underFaults < r.deleted {
		wanted = append(wanted, "a quarter of the deletions under faults")
	}
	return slices.DeleteFunc(wanted, func(name string) bool { return r.cases[name] > 0 })
}

// oracleReplay goes through the history in the order in which it was stored.
type oracleReplay struct {
	*oracle
	oracleReport
	lag     *oracleLag
	world   *oracleWorld
	last    map[types.UID]*oracleVersion // at the end of the history
	byLapse map[types.UID]deletion
	past    []*oracleVersion       // what has made the world
	uses    map[string][]oracleUse // so far, by the name that is used
}

// judge checks each of lapse's deletions against the cluster as it was just before, and that nothing else went without a cause.
func (o *oracle) judge(record modelRecord) *oracleReport {
	r := &oracleReplay{oracle: o, oracleReport: oracleReport{cases: map[string]int{}}, lag: newOracleLag(record), world: newOracleWorld(),
		last: map[types.UID]*oracleVersion{}, byLapse: map[types.UID]deletion{}, uses: map[string][]oracleUse{}}
	history := o.versions()
	slices.SortStableFunc(history, func(a, b *oracleVersion) int { return cmp.Compare(a.revision, b.revision) })
	for _, v := range history {
		r.last[v.uid] = v
	}
	for _, d := range slices.Backward(record.deletions) {
		r.byLapse[*d.options.Preconditions.UID] = d
	}
	for i, v := range history {
		if before := v.previous; v.going && before != nil && !before.going {
			switch d, found := r.byLapse[v.uid]; {
			case found:
				r.judgeDeletion(before, d)
			case !o.removed[v.uid].IsZero():
			case r.world.abandoned(before) || before.previous != nil && r.world.abandoned(before.previous):
				r.cases[oracleCollected]++
			default:
				r.wrong = append(r.wrong, oracleFinding{v, fmt.Sprintf("%s went at %s by a way that the oracle does not know\n%s", v.oracleName, oracleTime(v.seen), r.story(v))})
			}
		}
		r.noteUses(v)
		r.past = history[:i+1]
		if r.world.apply(v); i%oracleCensus == 0 {
			r.countHolds(v.seen)
		}
	}
	return &r.oracleReport
}

func (r *oracleReplay) judgeDeletion(v *oracleVersion, d deletion) {
	var objections []string
	object := func(format string, values ...any) { objections = append(objections, fmt.Sprintf(format, values...)) }
	propagation := *cmp.Or(d.options.PropagationPolicy, new(metav1.DeletePropagationBackground))
	spell := r.lag.spellAt(d.sent, 0, func(modelSpell) bool { return true })

	if v.keepsItself() {
		object("it was protected")
	}
	if rule, objection := r.judgeRelation(v, d.sent); objection != "" {
		object("%s", objection)
	} else if rule != "" {
		r.cases["deleted: by being "+rule]++
		r.cases["deleted: "+rule+" "+v.kind.String()]++
		r.count(oracleUnderFaults(rule), spell.name != "")
		r.count("deleted: "+rule+", under "+spell.name, spell.name != "")
	} else if deadline, due := r.deadlineMet(v, d.sent); due {
		r.cases["deleted: by "+deadline.rule]++
		r.count(oracleDeletedAfterGrace, deadline.graced)
	} else {
		object("it was not due")
	}
	if wanted := v.wantedPropagation(); propagation != wanted {
		object("it asks for %s", wanted)
	}
	if spell.name == modelSilence && spell.victim == nil && d.sent.Sub(spell.from) > oracleSilence {
		object("every watch had been silent for %s", d.sent.Sub(spell.from))
	}
	for _, hold := range r.world.holds(v, propagation) {
		if hold.doubtful {
			continue
		}
		switch excuse := r.lag.excuse(v, hold, d.sent); excuse {
		case "":
			object("it was held by %s%s", hold, r.fate(hold))
		case oracleWithinLag:
			r.noteLag(hold.since(), d.sent)
			fallthrough
		default:
			r.cases["allowed: "+excuse]++
		}
	}
	if len(objections) > 0 {
		recent := r.lag.spellAt(d.sent, statedLag, func(modelSpell) bool { return true })
		r.wrong = append(r.wrong, oracleFinding{v, fmt.Sprintf("wrong: %s was deleted at %s with %s, but %s\n  during: %s\n  and after: %s\n%s",
			v.oracleName, oracleTime(d.sent), propagation, strings.Join(objections[:min(3, len(objections))], "; "), spell, recent, r.story(v))})
	}

	r.deleted++
	if spell.name != "" {
		r.underFaults++
		r.cases["deleted: under "+spell.name]++
	}
	r.count("deleted: "+v.kind.String(), v.class != modelStockClass && v.class != modelRunClass)
	orphaning := propagation == metav1.DeletePropagationOrphan
	r.count(oracleDeletedOwner, !orphaning && len(r.world.linked[oracleLink{oracleOwnedBy, string(v.uid)}]) > 0)
	r.count(oracleDeletedOrphaning, orphaning && len(r.world.holds(v, metav1.DeletePropagationBackground)) > 0)
	if volume := r.world.named[oracleName{modelVolumes, "", v.name}]; v.kind == modelClaims && volume != nil {
		r.count(oracleDeletedWithVolume, len(volume.links) > 0)
		r.count(oracleDeletedRetaining, len(volume.links) == 0 && volume.keepsItself())
	}
}

// judgeRelation names the rule of stock or of a run, which have no other. It is empty for any other object.
func (r *oracleReplay) judgeRelation(v *oracleVersion, sent time.Time) (rule, objection string) {
	if policy := r.world.unusedPolicyOf(v); policy != nil {
		return oracleDeletedUnused, r.judgeUnused(v, policy, sent)
	} else if policy := r.world.newestPolicyOf(v); policy != nil {
		return oracleDeletedDisplaced, r.judgeDisplaced(v, policy, sent)
	}
	return "", ""
}

func (r *oracleReplay) count(name string, occurred bool) {
	if occurred {
		r.cases[name]++
	}
}

// noteLag leaves out the deletions that a fault may have made later.
func (r *oracleReplay) noteLag(since, sent time.Time) {
	if r.lag.spellAt(sent, 0, func(s modelSpell) bool { return s.name != modelNoise }).name == "" {
		r.longestLag = max(r.longestLag, sent.Sub(since))
	}
}

// deadlineMet tries the label, and then each version of the policy that lapse could still take to be in force.
func (r *oracleReplay) deadlineMet(v *oracleVersion, sent time.Time) (oracleDeadline, bool) {
	if deadline, ok := r.labelDeadline(v); ok && !deadline.at.After(sent) {
		return deadline, true
	}
	replaced := sent
	for policy := r.world.policyOf(v); policy != nil; policy = policy.previous {
		if deadline, ok := r.policyDeadline(v, policy, r.lag.binds); ok && !deadline.at.After(sent) {
			r.noteLag(replaced, sent)
			return deadline, true
		}
		if replaced = policy.seen; r.lag.binds(oracleFact{policy, policy.seen}, sent) {
			break
		}
	}
	return oracleDeadline{}, false
}

// fate says what Kubernetes then did to the protected object. The sandbox has no plugin that deletes a volume.
func (r *oracleReplay) fate(hold oracleHold) string {
	if len(hold.path) == 0 || hold.name == oracleHeldByPod {
		return ""
	}
	if last := r.last[hold.path[len(hold.path)-1].of.uid]; last.going && r.removed[last.uid].IsZero() {
		return ", which was lost at " + oracleTime(last.seen)
	}
	return ""
}

// story has the last few versions of the object.
func (o *oracle) story(v *oracleVersion) string {
	var lines []string
	for ; v != nil && len(lines) < 5; v = v.previous {
		lines = append(lines, fmt.Sprintf("  %s: made %s, ttl %q, renewed %q, class %q, outcome %q, protected %t, propagation %q, finalizers %v, links %v",
			oracleTime(v.seen), oracleTime(v.created), v.ttl, v.renewed, v.class, v.outcome, v.protected, v.propagation, v.finalizers, v.links))
	}
	slices.Reverse(lines)
	return strings.Join(lines, "\n")
}

// countHolds counts the objects that are due, and stay for just one reason which binds.
func (r *oracleReplay) countHolds(at time.Time) {
	for _, v := range r.world.objects {
		r.countUses(v, at)
		r.countRuns(v, at)
		if !r.dueBy(r.world, v, at.Add(-time.Second)) {
			continue
		}
		holds := r.world.holds(v, v.wantedPropagation())
		r.count("held: by "+oracleHeldItself, v.keepsItself() && len(holds) == 0)
		if v.keepsItself() || len(holds) != 1 || holds[0].doubtful || r.lag.excuse(v, holds[0], at) != "" {
			continue
		}
		hold := holds[0]
		r.cases["held: by "+hold.name]++
		r.count(oracleHeldDeep, len(hold.path) >= 3)
		r.count(oracleHeldByCustom, len(hold.path) > 0 && hold.path[len(hold.path)-1].of.kind.custom())
		r.count(oracleHeldClusterScoped, !v.kind.namespaced && v.kind != modelNamespaceKind)
		r.count(oracleHeldAfterAdoption, hold.name == oracleHeldByDependent && slices.ContainsFunc(hold.path, func(link oracleFact) bool {
			return link.since != link.of.earliest(func(*oracleVersion) bool { return true }).seen
		}))
	}
}

// settle waits until all that is due and not held has gone, and the garbage collector has followed. It returns what never did.
func (o *oracle) settle() (missed []oracleFinding) {
	_ = harness.Until(o.Context(), func() (bool, error) { // missed says more than the timeout
		if missed = o.outstanding(); len(missed) == 0 {
			o.catchUp()
			missed = o.outstanding()
		}
		return len(missed) == 0, nil
	})
	return missed
}

func (o *oracle) outstanding() (left []oracleFinding) {
	o.mu.Lock()
	defer o.mu.Unlock()
	soon := time.Now().Add(time.Minute)
	for _, v := range o.now.objects {
		owners := slices.DeleteFunc(slices.Clone(v.links), func(link oracleLink) bool { return link.how != oracleOwnedBy })
		switch {
		case (o.dueBy(o.now, v, soon) || o.now.unused(v) || o.now.displaced(v)) && !v.keepsItself() && len(o.now.holds(v, v.wantedPropagation())) == 0:
			left = append(left, oracleFinding{v, fmt.Sprintf("missed: %s is due, and nothing holds it\n%s", v.oracleName, o.story(v))})
		case !v.going && len(owners) > 0 && !slices.ContainsFunc(owners, func(link oracleLink) bool { return o.now.objects[types.UID(link.to)] != nil }):
			left = append(left, oracleFinding{v, fmt.Sprintf("the garbage collector has not taken %s, whose owners are gone\n%s", v.oracleName, o.story(v))})
		}
	}
	return left
}
