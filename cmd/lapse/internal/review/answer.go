package review

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/engine"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/webhook"
	"github.com/kube-lapse/lapse/decide"
)

// sessionLife is how long the reviews of one command share a reading of their namespace.
const sessionLife = 10 * time.Second

// answerer is the controller's side. It takes a survey of its own for each question, with the controller's credentials,
// so no question can change what the deleter goes by.
type answerer struct {
	live  engine.Live
	clock clock.RealClock
	turns *turns
	// sessions holds a few readings, by namespace. Each is used only in its namespace's turn.
	sessions *cache.LRUExpireCache
}

type session struct {
	user, name string
	*preview.Preview
}

// NewAnswerer returns what the webhook answers reviews with.
func NewAnswerer(live engine.Live) webhook.Answerer {
	return &answerer{live: live, turns: newTurns(clock.RealClock{}), sessions: cache.NewLRUExpireCache(atOnce)}
}

// Answer implements webhook.Answerer.
func (a *answerer) Answer(ctx context.Context, asker webhook.Asker, spec []byte) json.RawMessage {
	var asked request
	answer, decoder := &response{}, json.NewDecoder(bytes.NewReader(spec))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&asked)
	if err != nil {
		err = fmt.Errorf("it does not understand the question, as after an upgrade of just one of the two: %.200w", err)
	} else if turnErr := a.turns.take(ctx, asker.Namespace, func() { err = a.answer(ctx, asker, asked, answer) }); turnErr != nil {
		err = turnErr
	}
	if err != nil {
		answer = &response{Failure: err.Error(), NotFound: apierrors.IsNotFound(err)}
	}
	encoded, _ := json.Marshal(answer) // only a time past the year 9999 can fail
	if encoded == nil {
		encoded = []byte(`{"failure": "a deadline is beyond the year 9999"}`)
	}
	return encoded
}

func (a *answerer) answer(ctx context.Context, asker webhook.Asker, asked request, answer *response) error {
	select {
	case <-a.live.Cluster.Synced():
	default:
		return errors.New("it has only just started")
	}
	config := preview.Config{Namespace: asker.Namespace, Now: a.clock.Now(), Controller: preview.Controller{
		Config: a.live.Config, Granted: a.live.Cluster.Granted(), Live: a.live.Cluster,
	}}
	if halt := a.live.Cluster.Halt(); halt.Reason == decide.Paused {
		config.Halt = halt
	}
	answer.Time, answer.Halts = config.Now, haltsOf(config.Controller)
	switch {
	case asked.Object != nil:
		return a.explain(ctx, asker, config, asked, answer)
	case asked.Plan != nil:
		return a.plan(ctx, asker, config, *asked.Plan, answer)
	case len(asked.Holds) == 0:
		return nil
	case len(asked.Holds) > maxHolds:
		return fmt.Errorf("it is asked about more than %d objects", maxHolds)
	}
	if err := demand(ctx, asker, authorizationv1.ResourceAttributes{Verb: "list", Group: "*", Resource: "*"}); err != nil {
		return err
	}
	answer.Holds = slices.Collect(maps.Values(a.holds(asked.Holds...)))
	return nil
}

func demand(ctx context.Context, asker webhook.Asker, right authorizationv1.ResourceAttributes) error {
	allowed, err := asker.May(ctx, right)
	if err == nil && !allowed {
		err = fmt.Errorf("you may not %s %s", right.Verb, strings.TrimSuffix(right.Resource+"."+right.Group, "."))
	}
	return err
}

// rightToRead is that on one object or, with no name, on all of its resource in the namespace.
func rightToRead(resource *decide.Resource, namespace, name string) authorizationv1.ResourceAttributes {
	stored := resource.Stored()
	right := authorizationv1.ResourceAttributes{Verb: "get", Group: stored.Group, Resource: stored.Resource, Name: name}
	if name == "" || resource.IsReleases() {
		right.Verb, right.Name = "list", ""
	}
	if resource.Namespaced || resource.IsNamespaces() && name == namespace {
		right.Namespace = namespace
	}
	return right
}

// check refuses a question on what the asker may not read, and one that would have a policy read what they make up.
func (a *answerer) check(ctx context.Context, asker webhook.Asker, question *preview.Question) error {
	resource := a.live.Cluster.Key(decide.ObjectID{Resource: question.Resource}).Resource
	switch {
	case resource == nil:
		return fmt.Errorf("%w %.100s", decide.ErrNotServed, question.Resource)
	case question.Name == "" || len(rest.IsValidPathSegmentName(question.Name)) > 0:
		return errors.New("the question names no object")
	case resource.Namespaced && question.Namespace != asker.Namespace || resource.IsNamespaces() && question.Name != asker.Namespace:
		return errors.New("a review is answered only for the namespace that it is in")
	}
	change := cmp.Or(question.Change, &preview.Change{})
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(change.Labels)), maps.Keys(change.Annotations)) {
		if !slices.Contains([]string{
			decide.TTLLabel, decide.ProtectLabel, decide.RestoredLabel, decide.RenewedAtAnnotation, decide.ProtectUntilAnnotation, decide.ProtectReasonAnnotation,
		}, key) {
			return fmt.Errorf("a review cannot suppose a change to %.100q", key)
		}
	}
	if given := question.Metadata; given != nil {
		if given.Name, given.Namespace = question.Name, ""; resource.Namespaced {
			given.Namespace = asker.Namespace
		}
	}
	return demand(ctx, asker, rightToRead(resource, asker.Namespace, question.Name))
}

func (a *answerer) explain(ctx context.Context, asker webhook.Asker, config preview.Config, asked request, answer *response) error {
	if err := a.check(ctx, asker, asked.Object); err != nil {
		return err
	}
	cached, _ := a.sessions.Get(asker.Namespace)
	last, _ := cached.(session)
	if asked.Session == "" || last.name != asked.Session || last.user != asker.Name {
		taken, err := preview.Take(ctx, config)
		if err != nil {
			return errUnread(ctx)
		}
		if last = (session{asker.Name, asked.Session, taken}); asked.Session != "" {
			a.sessions.Add(asker.Namespace, last, sessionLife)
			time.AfterFunc(sessionLife+time.Second, func() { a.sessions.Get(asker.Namespace) }) // that drops one which has expired
		}
	}
	explained, err := last.Explain(ctx, *asked.Object)
	if apierrors.IsNotFound(err) {
		return err
	} else if err != nil || ctx.Err() != nil {
		return errUnread(ctx)
	}
	if id, due := dueID(explained.Unhalted); due && asked.Object.Change == nil {
		a.holds(id).applyTo(explained)
	}
	explained.Discreet(asker.Namespace)
	answer.Explanation, answer.Unhalted, answer.Notes = explained, &explained.Unhalted, last.Notes()
	return nil
}

// errUnread stands for an error of the survey, which could name anything.
func errUnread(ctx context.Context) error {
	if ctx.Err() != nil {
		return errors.New("it cannot read the namespace in time")
	}
	return errors.New("it cannot read what the answer rests on")
}

func (a *answerer) plan(ctx context.Context, asker webhook.Asker, config preview.Config, filter preview.Filter, answer *response) error {
	plan, err := preview.MakePlan(ctx, config, filter)
	if err != nil {
		return errUnread(ctx)
	}
	readable := map[string]bool{}
	for verdict := range plan.Verdicts() {
		if _, asked := readable[verdict.Resource]; !asked {
			resource, name := a.live.Cluster.Key(verdict.ID()).Resource, ""
			if resource == nil {
				continue
			} else if resource.IsNamespaces() {
				name = asker.Namespace
			}
			if readable[verdict.Resource], err = asker.May(ctx, rightToRead(resource, asker.Namespace, name)); err != nil {
				return err
			}
		}
		if !readable[verdict.Resource] {
			continue
		} else if len(answer.Items) == maxItems {
			return fmt.Errorf("the plan has more than %d objects: narrow it by kind, -l or --within", maxItems)
		}
		if id, due := dueID(verdict); due {
			a.holds(id).apply(&verdict)
		}
		verdict.Discreet(asker.Namespace)
		answer.Items = append(answer.Items, verdict)
	}
	slices.SortStableFunc(answer.Items, func(a, b preview.Verdict) int { return cmp.Compare(keeps(a), keeps(b)) })
	answer.Notes = plan.Notes()
	return nil
}

// keeps is 0 for a verdict that deletes.
func keeps(verdict preview.Verdict) int {
	if verdict.Deletes {
		return 0
	}
	return 1
}

// holds goes by the controller's watches. Every replica has those.
func (a *answerer) holds(ids ...decide.ObjectID) holds {
	found, now := holds{}, a.clock.Now()
	for _, id := range ids {
		key := a.live.Cluster.Key(id)
		if key.Resource == nil {
			continue
		}
		verdict := a.live.Decider.Judge(a.live.Cluster.Records(key), now)
		if verdict.IsDue(now) && (verdict.Reason == decide.ClockSkew || verdict.Reason == decide.Unknown && !verdict.Transient) {
			found[id] = hold{id, verdict.Reason, verdict.Detail}
		}
	}
	return found
}
