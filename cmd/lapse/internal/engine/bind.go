package engine

import (
	"errors"
	"fmt"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/informers"
)

// IsPolicy tells a policy's record from that of an exception.
func IsPolicy(record *decide.Record) bool { return policy.Is(record.Key().Resource.GroupResource()) }

// RuleName returns that of a policy's rule.
func RuleName(record *decide.Record) string {
	return record.Key().Resource.Kind + "/" + record.Key().Path
}

// Bind holds a policy against the cluster and the settings. It returns its rule, which lacks only Since, or why it
// cannot run. invalid is the error of reading the policy.
func (c *Config) Bind(record *decide.Record, compiled *policy.Policy, invalid error, view informers.View) (*decide.Rule, decide.Reason, error) {
	switch deletion, _ := record.Deletion(); {
	case invalid != nil:
		return nil, decide.InvalidPolicy, invalid
	case !deletion.IsZero():
		return nil, decide.Terminating, errors.New("the policy is being deleted")
	case compiled.Suspended:
		return nil, decide.Suspended, errors.New("the policy is suspended")
	}
	rule, err := compiled.Rule(view.Resources)
	if err != nil {
		return nil, decide.InvalidPolicy, err
	}
	if err := c.Scope.Admit(rule); err != nil {
		return nil, decide.Forbidden, err
	}
	if missing := view.Missing(rule); missing != nil {
		return nil, decide.Forbidden, fmt.Errorf("lapse cannot %s: grant that with a ClusterRole labelled %s=true", missing, decide.AggregationLabel)
	}
	rule.Name, rule.Policy, rule.Scans = RuleName(record), record, rule.Scans || !view.MayWatch(rule)
	if rule.Limits.MaxDeletes == 0 && c.MaxDeletes > 0 {
		rule.Limits.MaxDeletes, rule.Limits.Per = c.MaxDeletes, c.MaxDeletesPer
	}
	return rule, "", nil
}
