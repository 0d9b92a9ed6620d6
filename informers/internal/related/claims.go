package related

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/fresh"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

const (
	unfinishedPods = "status.phase!=Succeeded,status.phase!=Failed"
	// bodyCost is how many requests a page of whole objects counts for.
	bodyCost = 5
)

// claims finds the users of PersistentVolumeClaims, a namespace at a time.
type claims struct {
	reader reader
	reads  *fresh.Cache[string, *claimUsers]

	mu   sync.Mutex
	cues map[string]*context.CancelFunc // by namespace
}

// claimUsers is what one reading of a namespace has found.
type claimUsers struct {
	mounting map[string][]claimUser // by the claim's name
	making   map[string][]claimUser // by decide.ClaimStem
	names    map[string]bool        // of all that use a claim
	versions map[*decide.Resource]string
	err      error
	cued     sync.Once
}

// claimUser is a Pod or a workload, and its controller or nil.
type claimUser struct {
	*decide.Record
	controller *metav1.OwnerReference
}

func newClaims(reader reader) *claims {
	return &claims{reader: reader, reads: fresh.New[string, *claimUsers](reader.Ageing), cues: map[string]*context.CancelFunc{}}
}

// inspect returns the zero Veto unless the claim is in use, or may be. maker is the StatefulSet that it was made for.
// Only the users count for which the function holds.
func (c *claims) inspect(ctx context.Context, record *decide.Record, counts func(claimUser) bool) (veto decide.Veto, maker *decide.Record) {
	claim, namespace := record.Key(), record.Key().Namespace()
	users := c.reads.GetUnless(namespace, func(earlier *claimUsers) bool { return earlier.predates(record) }, func() (*claimUsers, int) { return c.read(ctx, namespace) })
	last := func(among []claimUser) *decide.Record {
		for _, user := range slices.Backward(among) {
			if counts(user) {
				return user.Record
			}
		}
		return nil
	}
	maker = last(users.making[decide.ClaimStem(claim.Name())])
	switch user := last(users.mounting[claim.Name()]); {
	case maker != nil:
		veto = decide.Veto{Reason: decide.InUse, Detail: fmt.Sprintf("it belongs to %s", maker.Key()), Recheck: findingRecheck, On: decide.OnWorkloads(namespace)}
	case user != nil:
		veto = decide.Veto{Reason: decide.InUse, Detail: fmt.Sprintf("%s mounts it", user.Key()), Recheck: findingRecheck, On: decide.OnWorkloads(namespace)}
	case users.err != nil:
		return decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf("it may be in use: %.512v", users.err), Recheck: failureRecheck}, nil
	default:
		return veto, nil
	}
	if !c.reader.Snapshots.Load().Assumed {
		users.cued.Do(func() { c.cue(ctx, namespace, users) })
	}
	return veto, maker
}

func (c *claims) read(ctx context.Context, namespace string) (users *claimUsers, requests int) {
	users = &claimUsers{mounting: map[string][]claimUser{}, making: map[string][]claimUser{}, names: map[string]bool{}, versions: map[*decide.Resource]string{}}
	// The last two cover the time between two Pods, as in a restart, if lapse may list them.
	for i, name := range []string{"pods", "statefulsets.apps", "deployments.apps", "cronjobs.batch"} {
		resource := c.reader.Resource(schema.ParseGroupResource(name))
		switch optional := i >= 2; {
		case optional && (resource == nil || !c.reader.Snapshots.Load().Verbs(resource.In(namespace)).Has(decide.List)):
			continue
		case resource == nil:
			users.err = fmt.Errorf("discovery lacks %s", name)
			continue
		case c.reader.Snapshots.Load().Withholds(decide.List, resource.In(namespace)):
			continue
		}
		requests += bodyCost
		version, err := c.source(resource, namespace, true).List(ctx, "", func(read source.Item) {
			if read.LaterPage {
				requests += bodyCost
			}
			users.add(claimUser{c.reader.Guards.Record(resource, read.Meta), metav1.GetControllerOf(read.Meta)}, read.Body)
		})
		switch {
		case err == nil:
			users.versions[resource] = version
		case access.Denied(err):
			c.reader.Refused(resource, decide.List, "a claim goes even while one of them uses it")
		default:
			users.err = fmt.Errorf("cannot list %s: %w", resource.In(namespace), err)
		}
	}
	return users, requests
}

func (c *claims) source(resource *decide.Resource, namespace string, bodies bool) source.Source {
	from := c.reader.Sources.Of(resource.In(namespace), bodies)
	if resource.IsPods() {
		return from.Where(unfinishedPods)
	}
	return from
}

// predates reports whether the reading is older than this version of the claim, and so may lack a Pod that came before
// it. Versions are compared across resources: where those are stored apart, that only changes how often lapse reads.
func (u *claimUsers) predates(claim *decide.Record) bool {
	for _, version := range u.versions {
		if order, err := resourceversion.CompareResourceVersion(version, claim.Version()); err == nil && order < 0 {
			return true
		}
	}
	return false
}

func (u *claimUsers) add(user claimUser, body map[string]any) {
	for _, name := range decide.ClaimsMounted(user.Key().Resource, body) {
		u.mounting[name], u.names[user.Key().Name()] = append(u.mounting[name], user), true
	}
	for _, stem := range decide.ClaimStems(body) {
		u.making[stem], u.names[user.Key().Name()] = append(u.making[stem], user), true
	}
}

// cue has the namespace's claims looked at again as soon as one of their users ends. It only saves time: they are
// looked at after findingRecheck anyway, and that brings the next cue.
func (c *claims) cue(ctx context.Context, namespace string, users *claimUsers) {
	ctx, cancel := context.WithTimeout(ctx, findingRecheck+10*time.Second)
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier := c.cues[namespace]; earlier != nil {
		(*earlier)()
	}
	c.cues[namespace] = &cancel
	for resource, version := range users.versions {
		go func() {
			if c.awaitEnd(ctx, resource, namespace, version, users.names) {
				cancel()
				c.reads.Forget(namespace)
				c.reader.Wake(decide.OnWorkloads(namespace))
			}
		}()
	}
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.cues[namespace] == &cancel {
			delete(c.cues, namespace)
		}
	})
}

// awaitEnd reports whether one of the named objects has gone or finished.
func (c *claims) awaitEnd(ctx context.Context, resource *decide.Resource, namespace, version string, names map[string]bool) bool {
	changes, err := c.source(resource, namespace, false).Watch(ctx, metav1.ListOptions{ResourceVersion: version})
	if err != nil {
		return false
	}
	defer changes.Stop()
	for {
		if event, err := changes.Next(); err != nil || event.Type == apiwatch.Deleted && names[event.Meta.Name] {
			return err == nil
		}
	}
}
