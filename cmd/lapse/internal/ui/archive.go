package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/dynamic"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/restore"
	"github.com/kube-lapse/lapse/decide"
)

type archivePage struct {
	frame
	Since   string
	Entries slice[restore.Entry]
}

// Periods are those that the page offers.
func (archivePage) Periods() []string { return []string{"1d", "7d", "30d", "forever"} }

type entryList struct {
	entries []restore.Entry // newest first
	damaged int
}

func (s *Server) showArchive(response http.ResponseWriter, request *http.Request) {
	page := archivePage{frame: s.newFrame(request, "archive", "What has gone"), Since: "7d"}
	if slices.Contains(page.Periods(), page.Query.Get("since")) {
		page.Since = page.Query.Get("since")
	}
	if s.config.Archive != nil {
		var list entryList
		list, page.progress = get(request.Context(), s.readings, "archive of "+page.Since, func(ctx context.Context, count *atomic.Int64) (entryList, error) {
			query := restore.Query{Namespace: s.scope(""), Read: func() { count.Add(1) }}
			if period, _ := decide.ParseDuration(page.Since); period != decide.Forever {
				query.Since = time.Now().Add(-period)
			}
			entries, damaged, err := restore.Find(ctx, s.config.Archive, query)
			slices.Reverse(entries)
			return entryList{entries, len(damaged)}, err
		})
		if list.damaged > 0 {
			page.Notes = []string{fmt.Sprintf(`%d entries cannot be read: "lapse restore --list" names them`, list.damaged)}
		}
		words := strings.Fields(strings.ToLower(page.Query.Get("q")))
		page.Entries = sliceOf(page.frame, "page", slices.DeleteFunc(slices.Clone(list.entries), func(entry restore.Entry) bool {
			return len(words) > 0 && !matches(words, strings.ToLower(entry.Namespace+" "+entry.Resource+"/"+entry.Name+" "+entry.Rule))
		}))
	}
	s.render(response, "archive", page)
}

type restorePage struct {
	frame
	Subject subject
	// Entry is the last deletion of that name, and Token stands for it in the form.
	Entry   *restore.Entry
	Token   string
	Results []restore.Result
	// Possible is set if anything would come back.
	Possible bool
}

func tokenOf(entry restore.Entry) string {
	return string(entry.UID) + " " + entry.Time.UTC().Format(time.RFC3339Nano)
}

// entriesOf returns those of the object, oldest first. There is at least one.
func (s *Server) entriesOf(ctx context.Context, o subject) ([]restore.Entry, error) {
	key, err := s.keyOf(ctx, o)
	if s.config.Archive == nil {
		return nil, errNoArchive
	} else if err != nil {
		return nil, err
	}
	entries, damaged, err := restore.Find(ctx, s.config.Archive, restore.Query{Namespace: o.Namespace, Resource: key.Resource, Name: o.Name, Bodies: true})
	switch {
	case err != nil:
		return nil, err
	case len(damaged) > 0: // the error of a parser could quote the entry
		return nil, errors.New(`an entry of that name cannot be read: "lapse restore --list" says why`)
	case len(entries) == 0:
		return nil, errors.New("the archive has no entry for it: lapse has not deleted it, it went with an owner, or its entry has expired")
	default:
		return entries, nil
	}
}

func (s *Server) restoreEntries(ctx context.Context, entries []restore.Entry, dryRun bool) (results []restore.Result, notes []string, err error) {
	client, clientErr := dynamic.NewForConfig(s.config.REST)
	mapper, mapperErr := s.config.Mapper()
	if err := cmp.Or(clientErr, mapperErr); err != nil {
		return nil, nil, err
	}
	restore.Restore(ctx, restore.Config{Client: client, Mapper: mapper, Mark: restore.NewMark(), DryRun: dryRun, Begin: func(int) {}, Report: func(result restore.Result) {
		results, notes = append(results, result), append(notes, result.Gaps()...)
	}}, entries)
	return results, slices.Compact(notes), nil
}

func isRestored(result restore.Result) bool { return result.Outcome == restore.Restored }

// previewRestore has the API server judge each object in a dry run. The script does not repeat it.
func (s *Server) previewRestore(response http.ResponseWriter, request *http.Request) {
	o := subjectOf(request.URL.Query())
	page := restorePage{frame: s.newFrame(request, "restore", "Restore "+o.Kind+"/"+o.Name), Subject: o}
	entries, err := s.entriesOf(request.Context(), o)
	if page.Err = err; err == nil {
		page.Entry = &entries[len(entries)-1]
		if page.Token = tokenOf(*page.Entry); !s.config.ReadOnly {
			page.Results, page.Notes, page.Err = s.restoreEntries(request.Context(), entries, true)
		}
	}
	page.Possible = slices.ContainsFunc(page.Results, isRestored)
	s.render(response, "restore", page)
}

// restore brings back only the entry that a preview has shown.
func (s *Server) restore(ctx context.Context, form url.Values, told *message) (string, error) {
	o := subjectOf(form)
	entries, err := s.entriesOf(ctx, o)
	if err != nil {
		return "archive", err
	} else if tokenOf(entries[len(entries)-1]) != form.Get("entry") {
		return "archive", errors.New("the archive has another entry for it than the preview showed, so nothing is restored: look again")
	}
	if told.Results, told.Notes, err = s.restoreEntries(ctx, entries, false); err != nil {
		return "archive", err
	}
	if slices.ContainsFunc(told.Results, func(result restore.Result) bool {
		return result.Outcome == restore.Failed || result.Outcome == restore.Exists
	}) {
		return "archive", fmt.Errorf("not all of %s/%s is restored", o.Kind, o.Name)
	}
	// What is not itself in the archive, as a release without its records, has no page.
	if last := entries[len(entries)-1]; last.Omitted {
		for _, result := range told.Results {
			if result.Resource == last.Resource && result.Name == last.Name {
				told.Text = fmt.Sprintf("%s/%s: %s", o.Kind, o.Name, result.Detail)
				return "archive", nil
			}
		}
	}
	told.Text = fmt.Sprintf("%s/%s is restored. What came back is protected, so that it does not go again", o.Kind, o.Name)
	return o.link(), nil
}
