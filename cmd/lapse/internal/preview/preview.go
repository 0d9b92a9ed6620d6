// Package preview gives the verdicts that the controller would, from one reading of a cluster. It writes nothing.
package preview

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/engine"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/rules"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers"
)

// Controller is what is known of the lapse that a preview speaks for. Its REST has the user's own credentials.
type Controller struct {
	engine.Config
	Granted informers.Granted
	// Live is nil unless the preview is taken in the controller, for one of a namespace's users.
	Live *informers.Cluster
	Halt decide.Veto
}

// Config is what a Preview needs.
type Config struct {
	Controller
	// Namespace, unless empty, limits the preview to that Namespace and the objects in it.
	Namespace string
	// Drafts, if there are any, are considered in the place of the cluster's policies.
	Drafts Drafts
	Now    time.Time
	// Read counts the objects as they are read. It may be nil.
	Read *atomic.Int64
}

// Drafts are policies and exceptions that have not been applied.
type Drafts struct {
	Policies   []*rules.Compiled
	Exceptions []*decide.Document
}

// IsEmpty reports whether there are none.
func (d Drafts) IsEmpty() bool { return len(d.Policies)+len(d.Exceptions) == 0 }

// Preview is not safe for concurrent use.
type Preview struct {
	config   Config
	survey   *informers.Survey
	policies []*runnable
	// tripped holds the rules whose breaker has, or will have by the time that is being looked at.
	tripped decide.TrippedRules
	// decider passes over the controller's dry run and emergency stop, since people look ahead in order to end them.
	decider *decide.Decider
	notes   []string
}

// Take reads the cluster's policies and protections.
func Take(ctx context.Context, config Config) (*Preview, error) {
	return take(ctx, config, func(*decide.Object, *decide.Record) { config.count() })
}

func take(ctx context.Context, config Config, labelled func(*decide.Object, *decide.Record)) (_ *Preview, err error) {
	p := &Preview{config: config, tripped: decide.TrippedRules{}}
	p.survey, err = informers.TakeSurvey(ctx, informers.SurveyConfig{
		REST: config.REST, Scope: config.Scope, Guards: &p.config.Guards, KyvernoConfig: config.KyvernoConfig, Granted: config.Granted,
		Home: config.Own.Namespace, Namespace: config.Namespace, Drafts: !config.Drafts.IsEmpty(), Live: config.Live, Now: config.Now, Labelled: labelled,
	})
	if err != nil {
		return nil, err
	}
	p.config.Guards = *p.survey.Guards()
	p.decider = &decide.Decider{Label: decide.LabelRule(), Guards: &p.config.Guards, Lookup: p.survey, Relations: p.survey.Relations(), Breakers: p.tripped}
	p.bindPolicies()
	if shard := config.Scope.Shard; shard.Count > 1 {
		p.note("this install of lapse has the share %d/%d of the namespaces and policies: name the others with --lapse-namespace", shard.Number, shard.Count)
	}
	return p, nil
}

func (c *Config) count() {
	if c.Read != nil {
		c.Read.Add(1)
	}
}

func (p *Preview) note(format string, values ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, values...))
}

// Notes says what limits the answers so far.
func (p *Preview) Notes() []string {
	gaps := p.survey.Gaps()
	if p.config.Live != nil && len(gaps) > 0 { // they may name other namespaces
		gaps = []string{"lapse cannot read all that it should for now, so something may be left out: its administrator can see what"}
	}
	return slices.Concat(p.notes, gaps)
}

// noteOn is for a note that concerns a policy of that namespace. A tenant hears only of its own.
func (p *Preview) noteOn(namespace, format string, values ...any) {
	if p.config.Live == nil || namespace != "" {
		p.note(format, values...)
	}
}

// key returns that of an object, or an error if the cluster does not serve its resource.
func (p *Preview) key(resource schema.GroupResource, namespace, name string) (decide.Key, error) {
	key := decide.Key{Resource: p.survey.Resource(resource), Path: name}
	if key.Resource == nil {
		return key, fmt.Errorf("%w %s", decide.ErrNotServed, resource)
	} else if key.Resource.Namespaced {
		key.Path = namespace + "/" + name
	}
	return key, nil
}

// outOfScope says why the controller never sees an object's TTL label, or nothing.
func (c *Config) outOfScope(key decide.Key) string {
	switch {
	case !c.Scope.HasResource(key.Resource):
		return fmt.Sprintf("lapse's --resources, --exclude-resources or --namespaces leaves out %s", key.Resource)
	case !c.Scope.HasNamespaceOf(key):
		return "lapse's --namespaces leaves it out"
	case !c.Scope.Shard.Has(key):
		return "it is in the --shard of another install"
	default:
		return ""
	}
}

// Reach returns the namespace to which a preview for one object can be limited, if there is one.
func Reach(namespaced bool, resource, namespace, name string) string {
	switch {
	case namespaced:
		return namespace
	case resource == "namespaces":
		return name
	default:
		return ""
	}
}
