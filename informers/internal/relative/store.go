package relative

import (
	"context"
	"encoding/base64"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/clocks"
	"github.com/kube-lapse/lapse/informers/internal/state"
)

const (
	// These are the keys of decide.ClocksConfigMap. A change that an older reader would misread needs a new one.
	unusedKey, deployedKey = "unused.v1", "deployed.v1"

	// The tables are written again after a tenth of the shortest duration, within these bounds, so that the next
	// process can tell how long nobody was watching.
	minRenewal, maxRenewal = time.Second, 30 * time.Second
	// bytesPerSecond bounds what the writes cost etcd.
	bytesPerSecond, bytesPerEntry = 20_000, 9
)

// store has the tables as they were last read or encoded, so that one that no rule needs now is not lost.
type store struct {
	mu     sync.Mutex
	tables map[string][]byte
}

// read returns no tables if there are none, or they may not be read.
func (c *Config) read(ctx context.Context) (tables map[string]clocks.Table, err error) {
	configMaps := c.Snapshots.Load().ConfigMaps()
	if configMaps == nil || c.Home == "" {
		return nil, nil
	}
	body, err := state.ReadOwn(ctx, c.Sources.Bodies(configMaps.In(c.Home)), c.Home, decide.ClocksConfigMap)
	tables = map[string]clocks.Table{}
	for _, key := range []string{unusedKey, deployedKey} {
		text, _, _ := unstructured.NestedString(body, "binaryData", key)
		encoded, _ := base64.StdEncoding.DecodeString(text) // the API server has checked it
		if table, err := clocks.Decode(encoded); err != nil {
			c.Notices.Raise(slog.LevelWarn, key, fmt.Sprintf("%s in the ConfigMap %s/%s is damaged, so lapse starts from what the cluster shows", key, c.Home, decide.ClocksConfigMap))
		} else if !table.Observed.IsZero() {
			tables[key] = table
		}
	}
	return tables, err
}

// HasClocks reports whether some rule needs clocks to be stored.
func (s *Set) HasClocks() bool {
	rules := s.rules.Load()
	return rules.counts(decide.FromUnused) || rules.counts(decide.FromLastDeployed)
}

// Recall adds the stored clocks to those of this process. It must come before the first Clocks of each term.
func (s *Set) Recall(ctx context.Context) error {
	tables, err := s.config.read(ctx)
	if err != nil {
		return err
	}
	s.usage.Restore(tables[unusedKey])
	s.rollouts.Restore(tables[deployedKey])
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.store.tables = map[string][]byte{}
	for key, table := range tables {
		s.store.tables[key] = table.Encode()
	}
	return nil
}

// Clocks returns the data of decide.ClocksConfigMap, which is nil if none is known. It is to be stored no sooner than
// rest after the last, and again after renewal.
func (s *Set) Clocks() (data map[string][]byte, rest, renewal time.Duration) {
	tables := map[string]clocks.Table{unusedKey: s.usage.Table(), deployedKey: s.rollouts.Table()}
	maps.DeleteFunc(tables, func(_ string, table clocks.Table) bool { return table.Observed.IsZero() })
	if len(tables) == 0 {
		return nil, 0, 0
	}
	renewal = maxRenewal
	for _, rule := range s.rules.Load().all {
		if rule.From != decide.FromObject {
			renewal = min(renewal, max(rule.After/10, minRenewal))
		}
	}
	rest = time.Duration(len(tables[unusedKey].Entries)+len(tables[deployedKey].Entries)) * bytesPerEntry * time.Second / bytesPerSecond
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	data = map[string][]byte{}
	maps.Copy(data, s.store.tables)
	for key, table := range tables {
		if table.FreshFor = max(rest, renewal); table.Partial {
			s.config.Notices.Raise(slog.LevelWarn, "full "+key, fmt.Sprintf("there are more clocks than %s in the ConfigMap %s can hold, so a restart loses some", key, decide.ClocksConfigMap))
		}
		data[key] = table.Encode()
	}
	s.store.tables = data
	return data, rest, renewal
}
