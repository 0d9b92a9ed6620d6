package review

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

// holdsTimeout is all that a controller which hangs may cost a user who does not depend on it.
const holdsTimeout = 3 * time.Second

// Config is what an Advisor needs.
type Config struct {
	// REST has the user's credentials.
	REST *rest.Config
	// Home is the namespace of the lapse that is meant, and Namespace the one in which cluster-scoped objects are asked about.
	Home, Namespace string
	// Controller reads what that lapse has published, and returns what the user should know of that.
	Controller func(context.Context) (preview.Controller, []string, error)
	// Now is the API server's time.
	Now func() time.Time
	// Read counts the objects as they are read. It may be nil.
	Read *atomic.Int64
}

// Advisor is the user's side. It keeps what it has read, so it serves one command. It is not safe for concurrent use.
type Advisor struct {
	config  Config
	client  *authorizationclient.AuthorizationV1Client
	session string

	rights     map[authorizationv1.ResourceAttributes]bool
	controller *preview.Controller
	previews   map[string]*preview.Preview // by namespace
	// silence says why the controller has not answered in a namespace, so that it is not waited for twice.
	silence map[string]error
	notes   []string
	halts   Halts
	// published holds the notes on the settings, until an answer rests on those.
	published []string
}

// NewAdvisor returns one that has read nothing yet.
func NewAdvisor(config Config) (*Advisor, error) {
	client, err := authorizationclient.NewForConfig(config.REST)
	return &Advisor{
		config: config, client: client, session: rand.Text(),
		rights: map[authorizationv1.ResourceAttributes]bool{}, previews: map[string]*preview.Preview{}, silence: map[string]error{},
	}, err
}

// May reports whether the user has a right. What cannot be found out is a no.
func (a *Advisor) May(ctx context.Context, right authorizationv1.ResourceAttributes) bool {
	if _, asked := a.rights[right]; !asked {
		ctx, cancel := context.WithTimeout(ctx, holdsTimeout*3)
		defer cancel()
		review, err := a.client.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right},
		}, metav1.CreateOptions{})
		a.rights[right] = err == nil && review.Status.Allowed
	}
	return a.rights[right]
}

// readsEverything is asked after the settings have been read, which tells a server that is down from a missing right.
func (a *Advisor) readsEverything(ctx context.Context) bool {
	return a.May(ctx, authorizationv1.ResourceAttributes{Verb: "list", Group: "*", Resource: "*"})
}

// Controller returns what lapse has published, as far as the user may read that.
func (a *Advisor) Controller(ctx context.Context) (*preview.Controller, error) {
	if a.controller == nil {
		controller, notes, err := a.config.Controller(ctx)
		if err != nil {
			return nil, err
		}
		a.controller, a.published = &controller, notes
	}
	return a.controller, nil
}

// Notes says what limits the answers so far.
func (a *Advisor) Notes() []string {
	notes := slices.Clone(a.notes)
	for _, taken := range a.previews {
		notes = append(notes, taken.Notes()...)
	}
	return notes
}

// Halts says what keeps every object, which the answers pass over.
func (a *Advisor) Halts() Halts { return a.halts }

// ReadHalts is Halts for a user of the namespace who has no other question.
func (a *Advisor) ReadHalts(ctx context.Context, namespace string) (Halts, error) {
	controller, err := a.Controller(ctx)
	if err != nil {
		return Halts{}, err
	} else if len(a.published) > 0 { // the settings are not theirs to read
		if answer, err := a.ask(ctx, namespace, request{}); err == nil {
			return answer.Halts, nil
		}
	}
	return haltsOf(*controller), nil
}

// ask creates a review, as a dry run.
func (a *Advisor) ask(ctx context.Context, namespace string, asked request) (answer response, err error) {
	if err := a.silence[namespace]; err != nil {
		return answer, err
	}
	asked.Session = a.session
	spec, specErr := json.Marshal(asked)
	review := v1alpha1.ExpiryReview{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.Group + "/" + v1alpha1.Version, Kind: "ExpiryReview"},
		ObjectMeta: metav1.ObjectMeta{GenerateName: "review-", Labels: map[string]string{installLabel: a.config.Home}},
		Spec:       runtime.RawExtension{Raw: spec},
	}
	body, err := json.Marshal(review)
	if err := cmp.Or(specErr, err); err != nil {
		return answer, err
	}
	result := a.client.RESTClient().Post().AbsPath("/apis", review.APIVersion, "namespaces", namespace, v1alpha1.ExpiryReviews).Param("dryRun", metav1.DryRunAll).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Body(body).Do(ctx)
	body, _ = result.Raw()
	switch err = result.Error(); {
	case apierrors.IsNotFound(err):
		err = errors.New("the cluster serves no ExpiryReviews, or has no such namespace")
	case apierrors.IsForbidden(err):
		err = fmt.Errorf("you may not create %s.%s in %s", v1alpha1.ExpiryReviews, v1alpha1.Group, namespace)
	case err == nil:
		if err = json.Unmarshal(body, &review); err == nil && review.Status.Raw == nil {
			err = fmt.Errorf("no lapse in the namespace %s has a webhook for reviews", a.config.Home)
		}
	}
	if err == nil {
		err = json.Unmarshal(review.Status.Raw, &answer)
	}
	if a.silence[namespace] = err; err == nil && answer.Failure != "" {
		err = errors.New(answer.Failure)
	}
	return answer, err
}

// consult asks the controller for a user who may not read everything. It reports false if the answer is to be worked
// out here.
func (a *Advisor) consult(ctx context.Context, namespace string, asked request) (_ response, answered bool) {
	answer, err := a.ask(ctx, namespace, asked)
	switch {
	case err == nil:
		a.notes, a.halts = append(a.notes, answer.Notes...), answer.Halts
	case !answer.NotFound:
		a.notes = append(a.notes, fmt.Sprintf("the controller gives no answer (%v), so this goes by what you may read", err))
	}
	return answer, err == nil
}

// local returns the configuration of a preview that is worked out here.
func (a *Advisor) local(namespace string) preview.Config {
	a.notes, a.halts, a.published = append(a.notes, a.published...), haltsOf(*a.controller), nil
	return preview.Config{Controller: *a.controller, Namespace: namespace, Now: a.config.Now(), Read: a.config.Read}
}

// holds is empty if the controller does not say.
func (a *Advisor) holds(ctx context.Context, verdicts iter.Seq[preview.Verdict]) holds {
	var ids []decide.ObjectID
	for verdict := range verdicts { // those that are due come first
		if id, due := dueID(verdict); !due || len(ids) == maxHolds {
			break
		} else if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	found := holds{}
	if len(ids) > 0 && a.controller.Own.Namespace != "" && a.readsEverything(ctx) {
		ctx, cancel := context.WithTimeout(ctx, holdsTimeout)
		defer cancel()
		answer, _ := a.ask(ctx, a.config.Home, request{Holds: ids})
		for _, each := range answer.Holds {
			found[each.ObjectID] = each
		}
	}
	return found
}

// Explain says what becomes of one object.
func (a *Advisor) Explain(ctx context.Context, question preview.Question) (*preview.Explanation, error) {
	if _, err := a.Controller(ctx); err != nil {
		return nil, err
	}
	namespace := preview.Reach(question.Namespace != "", question.Resource.String(), question.Namespace, question.Name)
	if !a.readsEverything(ctx) && a.previews[namespace] == nil {
		if answer, answered := a.consult(ctx, cmp.Or(namespace, a.config.Namespace), request{Object: &question}); answered && answer.Explanation != nil && answer.Unhalted != nil {
			answer.Explanation.Unhalted = *answer.Unhalted
			return answer.Explanation, nil
		}
	}
	if a.previews[namespace] == nil {
		taken, err := preview.Take(ctx, a.local(namespace))
		if err != nil {
			return nil, err
		}
		a.previews[namespace] = taken
	}
	explained, err := a.previews[namespace].Explain(ctx, question)
	if err == nil && question.Change == nil {
		a.holds(ctx, slices.Values([]preview.Verdict{explained.Unhalted})).applyTo(explained)
	}
	return explained, err
}

// Plan says what becomes of the objects in one namespace or, if that is empty, in all, and returns the time as of which
// it does. With drafts, those are the only rules.
func (a *Advisor) Plan(ctx context.Context, namespace string, drafts preview.Drafts, filter preview.Filter) (iter.Seq[preview.Verdict], time.Time, error) {
	if _, err := a.Controller(ctx); err != nil {
		return nil, time.Time{}, err
	}
	if namespace != "" && drafts.IsEmpty() && !a.readsEverything(ctx) {
		if answer, answered := a.consult(ctx, namespace, request{Plan: &filter}); answered {
			return slices.Values(answer.Items), answer.Time, nil
		}
	}
	config := a.local(namespace)
	config.Drafts = drafts
	plan, err := preview.MakePlan(ctx, config, filter)
	if err != nil {
		return nil, config.Now, err
	}
	held := holds{}
	if a.notes = append(a.notes, plan.Notes()...); drafts.IsEmpty() {
		held = a.holds(ctx, plan.Verdicts())
	}
	return func(yield func(preview.Verdict) bool) {
		var kept []preview.Verdict // they come after those that go
		for verdict := range plan.Verdicts() {
			if held.apply(&verdict) {
				kept = append(kept, verdict)
			} else if !yield(verdict) {
				return
			}
		}
		slices.Values(kept)(yield)
	}, config.Now, nil
}
