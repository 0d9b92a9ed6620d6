package informers

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/graph"
)

const (
	// stateKey is that of decide.StateConfigMap. A change that an older reader would misread needs a new key.
	stateKey = "state.v1.json"
	// Together these keep the state within a ConfigMap's megabyte.
	maxProtectionBytes = 300_000
	maxMarkBytes       = 650_000
	// markLife is how long a stored mark is carried along for an object that this process has not seen yet.
	markLife = 10 * time.Minute
)

// state is what one process leaves for the next, because the cluster could not tell it.
type state struct {
	// Protections holds those in custom resources, by resource. Overflow names the resources that have too many.
	Protections map[string][]graph.Protection `json:"protections,omitempty"`
	Overflow    []string                      `json:"overflow,omitempty"`
	// Marks goes by markKey.
	Marks        map[string]decide.Mark `json:"marks,omitempty"`
	KyvernoHomes []string               `json:"kyvernoHomes,omitempty"`
}

// memory is the state that this process found.
type memory struct {
	mu         sync.RWMutex
	state      state
	recalledAt time.Time
}

// markKey is the last group of a UID, which is random.
func markKey(uid types.UID) string { return string(uid[max(0, len(uid)-12):]) }

func (m *memory) mark(uid types.UID) decide.Mark {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.Marks[markKey(uid)]
}

func (m *memory) overflows(resource string) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.ContainsFunc(m.state.Overflow, func(name string) bool {
		return name == resource || strings.HasPrefix(resource, ".") && strings.HasSuffix(name, resource) // a whole group
	})
}

func (m *memory) kyvernoHomes() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Clone(m.state.KyvernoHomes)
}

func (m *memory) setKyvernoHomes(homes []string) (changed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	changed, m.state.KyvernoHomes = !slices.Equal(m.state.KyvernoHomes, homes), homes
	return changed
}

// recall reads the stored state. It comes before any watch.
func (c *Cluster) recall(ctx context.Context, served *catalog) error {
	configMaps, home := served.resources[configMapsResource()], c.config.Own.Namespace
	if configMaps == nil || home == "" {
		return nil
	}
	from := c.source(area{configMaps, home}, true)
	read, err := from.get(ctx, decide.StateConfigMap)
	if access.Denied(err) {
		read, err = from.getByList(ctx, configMaps, decide.StateConfigMap)
	}
	if access.Denied(err) || access.Gone(err, decide.StateConfigMap) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading the ConfigMap %s/%s: %w", home, decide.StateConfigMap, err)
	}
	var stored state
	if text := asConfigMap(decide.PolicyRecord(configMaps, read.meta, read.body)).Data[stateKey]; json.Unmarshal([]byte(cmp.Or(text, "{}")), &stored) != nil {
		c.config.Log.Warn(fmt.Sprintf("the ConfigMap %s/%s is damaged, so lapse starts from what the cluster shows", home, decide.StateConfigMap))
	}
	c.memory.mu.Lock()
	defer c.memory.mu.Unlock()
	c.memory.state, c.memory.recalledAt = stored, c.config.Clock.Now()
	return nil
}

// restoreProtections has the stored ones hold until their resource has been listed, or is known to be gone.
func (c *Cluster) restoreProtections(first *layout) {
	c.memory.mu.Lock()
	stored := c.memory.state.Protections
	c.memory.state.Protections = nil
	c.memory.mu.Unlock()
	source := c.graph.NewSource(graph.SourceConfig{Lasting: true, Complete: true})
	defer source.Lose()
	for name, protections := range stored {
		resource := schema.ParseGroupResource(name)
		for _, each := range protections {
			// Where nothing could ever show its end, a protection would hold for good.
			served := first.catalog.resources[resource]
			if served == nil && len(first.definitions) > 0 || !c.coverage().covers(resource) || served != nil && c.granted(area{served, each.Namespace}).has(verbList) {
				source.Protect(decide.ObjectID{Resource: resource, Namespace: each.Namespace, Name: each.Name}, graph.Object{Owners: each.Owners, Bindings: each.Bindings})
			}
		}
	}
}

func (c *Cluster) noteMark(previous, current *decide.Record) {
	var before decide.Mark
	if previous != nil {
		before = previous.Mark()
	}
	if current.Mark() != before {
		c.config.Sink.Remember()
	}
}

// State returns the data of decide.StateConfigMap. It is empty while there is nothing to store and nothing was.
func (c *Cluster) State() map[string]string {
	next := state{Marks: c.marks(), KyvernoHomes: c.memory.kyvernoHomes()}
	next.Protections, next.Overflow = c.protections()
	encoded, _ := json.Marshal(next) // it has no value that could fail
	c.memory.mu.RLock()
	defer c.memory.mu.RUnlock()
	if string(encoded) == "{}" && c.memory.recalledAt.IsZero() {
		return nil
	}
	return map[string]string{stateKey: string(encoded)}
}

func (c *Cluster) protections() (byResource map[string][]graph.Protection, overflow []string) {
	c.memory.mu.RLock()
	overflow = slices.Clone(c.memory.state.Overflow)
	c.memory.mu.RUnlock()
	overflow = slices.DeleteFunc(overflow, func(name string) bool { return c.coverage().covers(schema.ParseGroupResource(name)) })
	all, room := c.graph.Protections(), maxProtectionBytes
	byResource = map[string][]graph.Protection{}
	for _, resource := range slices.SortedFunc(maps.Keys(all), func(a, b schema.GroupResource) int {
		return cmp.Or(len(all[a])-len(all[b]), strings.Compare(a.String(), b.String()))
	}) {
		protections := slices.SortedFunc(maps.Values(all[resource]), func(a, b graph.Protection) int {
			return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
		})
		if encoded, _ := json.Marshal(protections); len(encoded) > room {
			overflow = append(overflow, resource.String())
		} else {
			byResource[resource.String()], room = protections, room-len(encoded)
		}
	}
	return byResource, slices.Compact(slices.Sorted(slices.Values(overflow)))
}

// marks returns as many as there is room for: first those of a change, which managedFields tell less well.
func (c *Cluster) marks() map[string]decide.Mark {
	marks := map[string]decide.Mark{}
	take := func(record *decide.Record) {
		if mark, key := record.Mark(), markKey(record.UID()); mark != (decide.Mark{}) && mark.Changed >= marks[key].Changed {
			marks[key] = mark
		}
	}
	for key, w := range c.layout.Load().watchers {
		if key.purpose == forExpiry {
			for _, record := range w.all() {
				take(record)
			}
		}
	}
	for record := range c.Matches(nil) {
		take(record)
	}
	c.memory.mu.RLock()
	for key, mark := range c.memory.state.Marks {
		if _, seen := marks[key]; !seen && c.config.Clock.Since(c.memory.recalledAt) < markLife {
			marks[key] = mark
		}
	}
	c.memory.mu.RUnlock()
	room := maxMarkBytes
	for _, key := range slices.SortedFunc(maps.Keys(marks), func(a, b string) int {
		return cmp.Or(cmp.Compare(marks[b].Changed, marks[a].Changed), cmp.Compare(marks[b].Renewed, marks[a].Renewed), strings.Compare(a, b))
	}) {
		encoded, _ := json.Marshal(map[string]decide.Mark{key: marks[key]})
		if room -= len(encoded); room < 0 {
			delete(marks, key)
			c.notices.raise(slog.LevelWarn, "marks", "there are more renewals than lapse can store, so after a restart the oldest go by their managedFields")
		}
	}
	return marks
}
