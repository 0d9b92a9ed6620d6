package ui

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/review"
	"github.com/kube-lapse/lapse/decide"
)

const alongPatience = 20 * time.Millisecond

// subject is an object as an address or a form names it.
type subject struct{ Kind, Namespace, Name string }

func subjectOf(values url.Values) subject {
	return subject{values.Get("kind"), values.Get("ns"), values.Get("name")}
}

func (o subject) link() string { return objectLink(o.Kind, o.Namespace, o.Name) }

func (s *Server) keyOf(ctx context.Context, o subject) (decide.Key, error) {
	if o.Name == "" || len(rest.IsValidPathSegmentName(o.Name)) > 0 || !isNamespace(o.Namespace) {
		return decide.Key{}, errors.New("the address names no object")
	}
	resource, err := s.config.Resolve(ctx, o.Kind)
	switch {
	case err != nil:
		return decide.Key{}, err
	case resource.Namespaced != (o.Namespace != ""):
		return decide.Key{}, errors.New("the address must name a namespace just if the object is in one")
	default:
		return decide.Key{Resource: resource, Path: path.Join(o.Namespace, o.Name)}, nil
	}
}

// objectPage is what explain knows, with what would go along.
type objectPage struct {
	frame
	Subject subject
	// Account has no explanation if the object is Gone, or has not been read.
	Account    review.Account
	Gone       bool
	Along      slice[*row]
	AlongState frame
}

// Keeping returns the guards that keep the object.
func (p objectPage) Keeping() []preview.GuardFinding {
	return slices.DeleteFunc(slices.Clone(p.Account.Guards), func(guard preview.GuardFinding) bool { return !guard.Keeps })
}

func (s *Server) showObject(response http.ResponseWriter, request *http.Request) {
	ctx, o := request.Context(), subjectOf(request.URL.Query())
	page := objectPage{frame: s.newFrame(request, "object", o.Kind+"/"+o.Name), Subject: o}
	page.Account, page.progress = get(ctx, s.readings, o.link(), func(ctx context.Context, count *atomic.Int64) (review.Account, error) {
		return s.account(ctx, o, count)
	})
	if page.Gone = page.Account.Explanation == nil && !page.At.IsZero(); page.Account.Explanation != nil {
		page.Notes = page.Account.Notes
		id := decide.ObjectID{Resource: schema.ParseGroupResource(page.Account.Resource), Namespace: o.Namespace, Name: o.Name}
		reach := cmp.Or(preview.Reach(o.Namespace != "", page.Account.Resource, o.Namespace, o.Name), s.scope(""))
		// That reads all of the namespace, and the verdict is worth showing without it.
		ctx, cancel := context.WithTimeout(ctx, alongPatience)
		defer cancel()
		along, state := s.board(ctx, "along with "+o.link(), reach, preview.Filter{Along: true, With: &id})
		page.Along, page.AlongState = sliceOf(page.frame, "page", along.rows), frame{progress: state, Notes: along.notes}
		page.Awaiting = state.Outdated
	}
	if page.Loading { // in a large namespace, the rules and guards take seconds
		if known, at := s.planned(o); known != nil {
			page.Account.Explanation, page.At = &preview.Explanation{Verdict: known.Verdict}, at
		}
	}
	s.render(response, "object", page)
}

// account has no explanation for an object that does not exist.
func (s *Server) account(ctx context.Context, o subject, count *atomic.Int64) (account review.Account, err error) {
	key, err := s.keyOf(ctx, o)
	if err != nil {
		return account, err
	}
	advisor, err := s.config.Advisor(count)
	if err != nil {
		return account, err
	}
	if account, err = advisor.Account(ctx, key.Resource, o.Namespace, o.Name); apierrors.IsNotFound(err) {
		return review.Account{}, nil
	}
	return account, err
}
