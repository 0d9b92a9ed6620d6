package halt

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

const (
	// InstallSelector picks the ConfigMap of an install, among those of its name.
	InstallSelector = decide.InstallLabel + "=" + decide.OwnConfigMap
	// usualHome is the namespace of an install that was made as the docs say.
	usualHome = "lapse"
)

// Member reports whether the process is part of an install: it runs as a ServiceAccount of its own namespace.
func (h *Halt) Member() bool { return h.member.Load() }

// LooksForInstalls reports whether one that is found would end the process.
func (h *Halt) LooksForInstalls() bool { return !h.config.Standalone && !h.Member() }

// Refused reports whether the process is to end for an install that it is no part of.
func (h *Halt) Refused() bool { return h.refused.Load() }

// Refusal gives the reason for that.
func (h *Halt) Refusal() <-chan error { return h.refusals }

// Identify finds out whether the process is part of an install. If it is not, and cannot watch for one, it looks where
// the chart lets everyone.
func (h *Halt) Identify(ctx context.Context, username func(context.Context) (string, error), found *access.Permissions) error {
	ctx, cancel := context.WithTimeout(ctx, source.RequestTimeout)
	defer cancel()
	if h.config.Home != "" {
		name, err := username(ctx)
		if err != nil {
			return err
		}
		h.member.Store(strings.HasPrefix(name, "system:serviceaccount:"+h.config.Home+":"))
	}
	configMaps := found.ConfigMaps()
	if grant := found.Grants[configMaps.Everywhere()]; !h.LooksForInstalls() || grant == nil || grant.Verbs.Has(decide.VerbsToRead) {
		return nil
	}
	for _, namespace := range slices.Compact([]string{usualHome, cmp.Or(h.config.Home, usualHome)}) {
		read, err := h.config.Sources.Bodies(configMaps.In(namespace)).Get(ctx, decide.OwnConfigMap)
		if err == nil && read.Meta.Labels[decide.InstallLabel] == decide.OwnConfigMap {
			h.Meet(decide.NewDocument(configMaps, read.Meta, read.Body))
		} else if err != nil && !access.Denied(err) && !access.Gone(err, decide.OwnConfigMap) {
			return fmt.Errorf("looking for an install in the namespace %q: %w", namespace, err)
		}
	}
	return nil
}

// Meet takes the ConfigMap of an install. It ends the process, unless that has another share of the install's shards.
func (h *Halt) Meet(install *decide.Document) {
	var settings struct{ Shard string }
	var theirs decide.Shard
	if json.Unmarshal([]byte(install.ConfigMap().Data[decide.SettingsKey]), &settings) == nil {
		_, _ = fmt.Sscanf(settings.Shard, "%d/%d", &theirs.Number, &theirs.Count) // without one, it has the whole
	}
	if own := h.config.Shard; own.Count > 0 && own.Count == theirs.Count && own.Number != theirs.Number || h.refused.Swap(true) {
		return
	}
	h.refusals <- fmt.Errorf("lapse is installed in the namespace %q, and this process is no part of that install, so it refuses to delete: "+
		"it would pass over the install's stop, protected namespaces and rights. Add --dry-run to look; run it as the install's ServiceAccount, "+
		"with POD_NAMESPACE=%[1]s, to join it; or add --standalone if you mean it", install.Key().Namespace())
}
