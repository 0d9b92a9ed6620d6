package informers

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
)

const (
	// installSelector picks the ConfigMap of an install, among those of its name.
	installSelector = decide.InstallLabel + "=" + decide.OwnConfigMap
	// usualHome is the namespace of an install that was made as the docs say.
	usualHome = "lapse"
)

// Member reports whether the process is part of an install: it runs as a ServiceAccount of its own namespace.
func (c *Cluster) Member() bool { return c.member.Load() }

// Refused reports whether Run is ending for an install that the process is no part of.
func (c *Cluster) Refused() bool { return c.refused.Load() }

func (c *Cluster) looksForInstalls() bool { return !c.config.Standalone && !c.Member() }

// identify finds out whether the process is part of an install. If it is not, and cannot watch for one, it looks where
// the chart lets everyone.
func (c *Cluster) identify(ctx context.Context, found *permissions) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	home := c.config.Own.Namespace
	if home != "" {
		review, err := ask(ctx, c.identity.Create, &authenticationv1.SelfSubjectReview{})
		if err != nil && !access.Denied(err) {
			return fmt.Errorf("asking who lapse is: %w", err)
		}
		c.member.Store(err == nil && strings.HasPrefix(review.Status.UserInfo.Username, "system:serviceaccount:"+home+":"))
	}
	configMaps := found.catalog.resources[configMapsResource()]
	if grant := found.grants[area{resource: configMaps}]; !c.looksForInstalls() || grant == nil || grant.verbs.has(verbsToRead) {
		return nil
	}
	selector, _ := labels.Parse(installSelector)
	for _, namespace := range slices.Compact([]string{usualHome, home}) {
		if namespace == "" {
			continue
		}
		read, err := c.source(area{configMaps, namespace}, true).get(ctx, decide.OwnConfigMap)
		if err == nil && selector.Matches(labels.Set(read.meta.Labels)) {
			c.meet(decide.PolicyRecord(configMaps, read.meta, read.body))
		} else if err != nil && !access.Denied(err) && !access.Gone(err, decide.OwnConfigMap) {
			return fmt.Errorf("looking for an install in the namespace %q: %w", namespace, err)
		}
	}
	return nil
}

// meet ends the process, unless it has another share of the install's shards.
func (c *Cluster) meet(install *decide.Record) {
	var settings struct{ Shard string }
	var theirs Shard
	if json.Unmarshal([]byte(asConfigMap(install).Data[decide.SettingsKey]), &settings) == nil {
		_, _ = fmt.Sscanf(settings.Shard, "%d/%d", &theirs.Number, &theirs.Count) // without one, it has the whole
	}
	if own := c.config.Scope.Shard; own.Count > 0 && own.Count == theirs.Count && own.Number != theirs.Number {
		return
	}
	c.refuse(fmt.Errorf("lapse is installed in the namespace %q, and this process is no part of that install, so it refuses to delete: "+
		"it would pass over the install's stop, protected namespaces and rights. Add --dry-run to look; run it as the install's ServiceAccount, "+
		"with POD_NAMESPACE=%[1]s, to join it; or add --standalone if you mean it", install.Key().Namespace()))
}

type installConsumer struct {
	passive
	cluster *Cluster
}

func (i installConsumer) put(_, _, current *decide.Record) { i.cluster.meet(current) }
func (installConsumer) remove(*decide.Record)              {}
