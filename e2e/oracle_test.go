package e2e

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-lapse/lapse/decide"
)

// surroundings is the state of a Namespace and of its policy. until is zero while it lasts.
type surroundings struct {
	protected, suspended bool
	after                time.Duration
	from, until          time.Time
}

// deletion has the object as the API server held it at that instant.
type deletion struct {
	*corev1.ConfigMap
	seen time.Time
}

// oracle says what may be deleted. It shares no logic with lapse, and knows of deletions only by a watch of its own.
type oracle struct {
	*scene
	history map[string][]surroundings
	removed map[types.UID]bool // by the model

	mu   sync.Mutex
	gone []deletion
}

func newOracle(s *scene) *oracle {
	o := &oracle{scene: s, history: map[string][]surroundings{}, removed: map[types.UID]bool{}}
	configMaps := cluster.Clientset.CoreV1().ConfigMaps("")
	list, err := configMaps.List(s.Context(), metav1.ListOptions{Limit: 1})
	require.NoError(s, err)
	changes, err := watchtools.NewRetryWatcherWithContext(s.Context(), list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return configMaps.Watch(ctx, options)
		},
	})
	require.NoError(s, err)
	go func() {
		for change := range changes.ResultChan() {
			if configMap, ok := change.Object.(*corev1.ConfigMap); ok && change.Type == watch.Deleted && slices.Contains(s.scope, configMap.Namespace) {
				o.mu.Lock()
				o.gone = append(o.gone, deletion{configMap, time.Now()})
				o.mu.Unlock()
			}
		}
	}()
	return o
}

func (o *oracle) current(namespace string) surroundings {
	return o.history[namespace][len(o.history[namespace])-1]
}

// change counts both states as in force while apply runs.
func (o *oracle) change(namespace string, next surroundings, apply func()) {
	next.from = time.Now()
	apply()
	if past := o.history[namespace]; past != nil {
		past[len(past)-1].until = time.Now()
	}
	o.history[namespace] = append(o.history[namespace], next)
}

// remove deletes the object of that name, if there is one, and does not hold that against lapse.
func (o *oracle) remove(name *corev1.ConfigMap) {
	found := name.DeepCopy()
	err := cluster.Client.Get(o.Context(), client.ObjectKeyFromObject(name), found)
	if err == nil {
		err = cluster.Client.Delete(o.Context(), found)
	}
	require.True(o, err == nil || apierrors.IsNotFound(err), err)
	o.removed[found.UID] = err == nil
}

// deletions returns lapse's.
func (o *oracle) deletions() []deletion {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(o.gone), func(d deletion) bool { return o.removed[d.UID] })
}

func isDue(configMap *corev1.ConfigMap, around surroundings, at time.Time) bool {
	value := configMap.Labels[decide.TTLLabel]
	if _, protected := configMap.Labels[decide.ProtectLabel]; protected || value == "never" || around.protected {
		return false
	}
	start := configMap.CreationTimestamp.Time
	if renewed, err := time.Parse(time.RFC3339, configMap.Annotations[decide.RenewedAtAnnotation]); err == nil && renewed.After(start) {
		start = renewed
	}
	duration, durationErr := time.ParseDuration(value)
	date, dateErr := time.Parse("2006-01-02T150405Z", value)
	return durationErr == nil && !start.Add(duration).After(at) || dateErr == nil && !date.After(at) ||
		configMap.Labels["class"] == "doomed" && !around.suspended && !start.Add(around.after).After(at)
}

// nothingDue counts the objects that are left, and reports whether none of them is due within ten minutes.
func (o *oracle) nothingDue() (left int, ok bool) {
	for _, namespace := range o.scope {
		list, err := cluster.Clientset.CoreV1().ConfigMaps(namespace).List(o.Context(), metav1.ListOptions{})
		require.NoError(o, err)
		if slices.ContainsFunc(list.Items, func(c corev1.ConfigMap) bool { return isDue(&c, o.current(namespace), time.Now().Add(10*time.Minute)) }) {
			return 0, false
		}
		left += len(list.Items)
	}
	return left, true
}

// judge checks each deletion, and returns the longest that one came after the end of the state that allowed it.
func (o *oracle) judge() (deleted int, worstLag time.Duration) {
	last := o.configMap("last")
	o.removed[last.GetUID()] = true
	o.scene.remove(last)
	o.until("the watch has caught up", func() bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return slices.ContainsFunc(o.gone, func(d deletion) bool { return d.UID == last.GetUID() })
	})
	for _, d := range o.deletions() {
		lag := time.Hour
		for _, around := range o.history[d.Namespace] {
			switch {
			case around.from.After(d.seen) || !isDue(d.ConfigMap, around, d.seen):
			case around.until.IsZero():
				lag = 0
			default:
				lag = min(lag, max(0, d.seen.Sub(around.until)))
			}
		}
		assert.LessOrEqual(o, lag, statedLag, "%s/%s, made at %s, was deleted at %s with %v and %v", d.Namespace, d.Name, d.CreationTimestamp, d.seen, d.Labels, d.Annotations)
		deleted, worstLag = deleted+1, max(worstLag, lag)
	}
	return deleted, worstLag
}
