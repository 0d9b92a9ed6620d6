// Package state holds what one process leaves for the next, because the cluster could not tell it: when durations were
// changed, protections capped and Namespaces renewed, the protections in custom resources, and where Kyverno was installed.
package state

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/graph"
	"github.com/kube-lapse/lapse/informers/internal/notice"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

const (
	// key is that of decide.StateConfigMap. A change that an older reader would misread needs a new one.
	key = "state.v1.json"
	// Together these keep the state within a ConfigMap's megabyte.
	maxProtectionBytes = 300_000
	maxMarkBytes       = 650_000
)

type stored struct {
	// Protections holds those in custom resources, by resource. Overflow names the resources that have too many.
	Protections map[string][]graph.Protection `json:"protections,omitempty"`
	Overflow    []string                      `json:"overflow,omitempty"`
	// Marks goes by markKey.
	Marks        map[string]decide.Mark `json:"marks,omitempty"`
	KyvernoHomes []string               `json:"kyvernoHomes,omitempty"`
}

// Config is what a Memory needs.
type Config struct {
	Guards *decide.Guards
	// Changed asks for a call of Encode. It must not block.
	Changed func()
	Warn    func(decide.Subject, decide.Warning)
	Notices *notice.Board
	Clock   clock.PassiveClock
}

// Memory is the state that this process found, and has added to. It is safe for concurrent use.
type Memory struct {
	config Config

	mu       sync.RWMutex
	found    stored
	isStored bool // there is a ConfigMap
	marks    map[string]seenMark
}

// New returns an empty Memory.
func New(config Config) *Memory { return &Memory{config: config, marks: map[string]seenMark{}} }

// ReadOwn reads one of lapse's own ConfigMaps from a source of those in its namespace. It returns nil if that does not
// exist, or may not be read.
func ReadOwn(ctx context.Context, from source.Source, home, name string) (map[string]any, error) {
	read, err := from.Get(ctx, name)
	if access.Denied(err) {
		read, err = from.GetByList(ctx, name)
	}
	if err != nil && !access.Denied(err) && !access.Gone(err, name) {
		return nil, fmt.Errorf("reading the ConfigMap %s/%s: %w", home, name, err)
	}
	return read.Body, nil
}

// Recall reads the state from a source of the ConfigMaps in lapse's namespace. It comes before any watch.
func (m *Memory) Recall(ctx context.Context, from source.Source, home string) error {
	body, err := ReadOwn(ctx, from, home, decide.StateConfigMap)
	if body == nil {
		return err
	}
	var found stored
	if text, _, _ := unstructured.NestedString(body, "data", key); json.Unmarshal([]byte(cmp.Or(text, "{}")), &found) != nil {
		m.config.Notices.Raise(slog.LevelWarn, "state", fmt.Sprintf("the ConfigMap %s/%s is damaged, so lapse starts from what the cluster shows", home, decide.StateConfigMap))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.marks = map[string]seenMark{}
	for key, mark := range found.Marks {
		m.marks[key] = seenMark{mark, m.config.Clock.Now()}
	}
	found.Marks = nil
	m.found, m.isStored = found, true
	return nil
}

// TakeProtections returns the stored ones, by resource, the first time that it is called.
func (m *Memory) TakeProtections() (protections map[string][]graph.Protection) {
	m.mu.Lock()
	defer m.mu.Unlock()
	protections, m.found.Protections = m.found.Protections, nil
	return protections
}

// Overflows reports whether a resource had more protections than could be stored. ".group" stands for a whole group.
func (m *Memory) Overflows(resource string) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.ContainsFunc(m.found.Overflow, func(name string) bool {
		return name == resource || strings.HasPrefix(resource, ".") && strings.HasSuffix(name, resource)
	})
}

// KyvernoHomes returns the namespaces in which Kyverno has been seen. Its ConfigMap can outlast its release.
func (m *Memory) KyvernoHomes() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Clone(m.found.KyvernoHomes)
}

// SetKyvernoHomes replaces them.
func (m *Memory) SetKyvernoHomes(homes []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Equal(m.found.KyvernoHomes, homes) {
		m.found.KyvernoHomes = homes
		m.config.Changed()
	}
}

// Present is what the other parts know now.
type Present struct {
	// Records yields those of every tracked object.
	Records iter.Seq[*decide.Record]
	// Lasting has the Namespaces, and the objects whose protection has an end.
	Lasting []types.UID
	// Inheritances holds the past of claims whose TTL is, or was, a copy.
	Inheritances map[types.UID]decide.Mark
	Protections  map[schema.GroupResource]map[decide.ObjectID]graph.Protection
	// Covers reports whether all of a resource's protections are known.
	Covers func(schema.GroupResource) bool
}

// Encode returns the data of decide.StateConfigMap. It is empty while there is nothing to store and nothing was.
func (m *Memory) Encode(present Present) map[string]string {
	next := stored{Marks: m.fitMarks(present), KyvernoHomes: m.KyvernoHomes()}
	next.Protections, next.Overflow = m.fitProtections(present)
	encoded, _ := json.Marshal(next) // it has no value that could fail
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isStored = m.isStored || string(encoded) != "{}"; !m.isStored {
		return nil
	}
	return map[string]string{key: string(encoded)}
}

func (m *Memory) fitProtections(present Present) (byResource map[string][]graph.Protection, overflow []string) {
	m.mu.RLock()
	overflow = slices.Clone(m.found.Overflow)
	m.mu.RUnlock()
	overflow = slices.DeleteFunc(overflow, func(name string) bool { return present.Covers(schema.ParseGroupResource(name)) })
	all, room := present.Protections, maxProtectionBytes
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
