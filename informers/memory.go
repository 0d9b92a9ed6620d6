package informers

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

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

// memory is the state that this process found, and has added to.
type memory struct {
	mu     sync.RWMutex
	state  state
	stored bool // there is a ConfigMap
	marks  map[string]seenMark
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
	c.memory.marks = map[string]seenMark{}
	for key, mark := range stored.Marks {
		c.memory.marks[key] = seenMark{mark, c.config.Clock.Now()}
	}
	stored.Marks = nil
	c.memory.state, c.memory.stored = stored, true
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

// State returns the data of decide.StateConfigMap. It is empty while there is nothing to store and nothing was.
func (c *Cluster) State() map[string]string {
	next := state{Marks: c.marks(), KyvernoHomes: c.memory.kyvernoHomes()}
	next.Protections, next.Overflow = c.protections()
	encoded, _ := json.Marshal(next) // it has no value that could fail
	c.memory.mu.Lock()
	defer c.memory.mu.Unlock()
	if c.memory.stored = c.memory.stored || string(encoded) != "{}"; !c.memory.stored {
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
