package ui

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/review"
	"github.com/kube-lapse/lapse/decide"
)

// zoneHeader is in each request of the script, and names the browser's zone.
const zoneHeader = "Time-Zone"

//go:embed assets
var assets embed.FS

//go:embed templates
var templates embed.FS

// pages has each template with the layout around it, by its name.
type pages map[string]*template.Template

func parsePages() (pages, error) {
	functions := template.FuncMap{"text": decide.Printable, "number": number, "objectLink": objectLink, "restoreLink": restoreLink}
	all := pages{}
	for _, name := range []string{"plan", "object", "policies", "archive", "restore"} {
		parsed, err := template.New("layout.html").Funcs(functions).ParseFS(templates, "templates/layout.html", "templates/"+name+".html")
		if err != nil {
			return nil, err
		}
		all[name] = parsed
	}
	return all, nil
}

// number groups the digits.
func number(count int) string {
	digits := strconv.Itoa(count)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// frame is what every page has.
type frame struct {
	progress
	Name, Title          string
	Context, User        string
	ReadOnly, HasArchive bool
	Everywhere           bool
	// Awaiting is set while a part of the page is still being read.
	Awaiting bool
	Halts    review.Halts
	Message  *message
	Notes    []string
	Query    url.Values
	Now      time.Time
	zone     *time.Location
}

// view ends the context of a page's request once it has waited long enough for its readings, which go on.
func (s *Server) view(show http.HandlerFunc) http.HandlerFunc {
	return func(response http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithTimeout(request.Context(), s.readings.patience())
		defer cancel()
		show(response, request.WithContext(ctx))
	}
}

func (s *Server) newFrame(request *http.Request, name, title string) frame {
	f := frame{
		Name: name, Title: title, Context: s.config.Context, User: s.user, ReadOnly: s.config.ReadOnly, HasArchive: s.config.Archive != nil,
		Everywhere: s.config.Everywhere, Query: request.URL.Query(), Now: s.config.Now(),
	}
	if name := request.Header.Get(zoneHeader); name != "" {
		if zone, err := time.LoadLocation(name); err == nil {
			s.zone.Store(zone)
		}
	}
	if f.zone = s.zone.Load(); f.UTC() {
		f.zone = time.UTC
	}
	if found, kept := s.messages.Get(f.Query.Get("done")); kept {
		f.Message, _ = found.(*message)
	}
	f.Halts, _ = get(request.Context(), s.readings, "halts", func(ctx context.Context, _ *atomic.Int64) (review.Halts, error) {
		advisor, err := s.config.Advisor(nil)
		if err != nil {
			return review.Halts{}, err
		}
		return advisor.ReadHalts(ctx, s.config.Namespace)
	})
	return f
}

func (s *Server) render(response http.ResponseWriter, name string, page any) {
	var body bytes.Buffer
	if err := s.pages[name].Execute(&body, page); err != nil {
		http.Error(response, "The page cannot be made: "+err.Error(), http.StatusInternalServerError)
		return
	}
	response.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = body.WriteTo(response) // the browser has gone
}

// UTC reports whether the view has its times in that.
func (f frame) UTC() bool { return f.Query.Get("tz") == "utc" }

// Zone names that of the view's times.
func (f frame) Zone() string { return f.Now.In(f.zone).Format("MST") }

// Here returns the address of this view with those parameters changed. An empty value takes one out.
func (f frame) Here(pairs ...string) string {
	query := url.Values{}
	for name, values := range f.Query {
		if name != "done" && values[0] != "" {
			query[name] = values[:1]
		}
	}
	for pair := range slices.Chunk(pairs, 2) {
		if query.Del(pair[0]); pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	path := f.Name
	if path == "plan" {
		path = "./"
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}

// To returns the address of another page, in the same zone.
func (f frame) To(address string) string {
	switch {
	case !f.UTC():
		return address
	case strings.Contains(address, "?"):
		return address + "&tz=utc"
	default:
		return address + "?tz=utc"
	}
}

// moment is a time as a page shows it.
type moment struct{ UTC, Local, Relative string }

// Moment returns nil for the zero time.
func (f frame) Moment(at time.Time) *moment {
	if at.IsZero() {
		return nil
	}
	layout, relative := "Mon 2 Jan, 15:04", preview.Relative(at, f.Now)
	if at.Sub(f.Now).Abs() > 180*24*time.Hour {
		layout = "2 Jan 2006, 15:04"
	}
	if at.Before(f.Now) {
		relative = strings.TrimPrefix(preview.Relative(f.Now, at), "in ") + " ago"
	}
	return &moment{preview.Stamp(at), at.In(f.zone).Format(layout), relative}
}

// Goes says when, for a deadline.
func (f frame) Goes(deadline time.Time) string { return preview.Relative(deadline, f.Now) }

// Problem is the failure of the last reading, or empty.
func (f frame) Problem() string {
	if f.Err == nil {
		return ""
	}
	return fmt.Sprintf("%.600s", f.Err)
}

// Count is how many objects the first reading has had so far.
func (f frame) Count() int { return int(f.Read) }

func linkTo(page, resource, namespace, name string) string {
	query := url.Values{"kind": {resource}, "name": {name}}
	if namespace != "" {
		query.Set("ns", namespace)
	}
	return page + "?" + query.Encode()
}

func objectLink(resource, namespace, name string) string {
	return linkTo("object", resource, namespace, name)
}

func restoreLink(resource, namespace, name string) string {
	return linkTo("restore", resource, namespace, name)
}

// slice is one page of a list.
type slice[T any] struct {
	Items              []T
	Total, First, Last int
	// Previous and Next are addresses, or empty.
	Previous, Next string
}

// sliceOf goes by the parameter of that name.
func sliceOf[T any](f frame, parameter string, all []T) slice[T] {
	const size = 100
	page, _ := strconv.Atoi(f.Query.Get(parameter)) // anything else is the first
	page = min(max(page, 1), cmp.Or((len(all)+size-1)/size, 1))
	part := slice[T]{Total: len(all), First: (page-1)*size + 1, Last: min(page*size, len(all))}
	if part.Items = all[part.First-1 : part.Last]; page > 1 {
		part.Previous = f.Here(parameter, strconv.Itoa(page-1))
	}
	if part.Last < len(all) {
		part.Next = f.Here(parameter, strconv.Itoa(page+1))
	}
	return part
}

// matches reports whether one of the texts has each word of a search, which is in lower case.
func matches(words []string, text string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}
