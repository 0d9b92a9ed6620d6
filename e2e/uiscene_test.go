package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

// browserZone is half an hour off from most, and has no summer time.
const browserZone = "Asia/Kolkata"

// startBrowser returns the context of a tab.
func startBrowser(tb testing.TB) context.Context {
	tb.Helper()
	if harness.FindChromium() == "" {
		tb.Skip("needs Chromium on the PATH")
	}
	tab, stop, err := harness.StartBrowser(context.WithoutCancel(tb.Context()), browserZone)
	require.NoError(tb, err)
	tb.Cleanup(stop)
	return tab
}

// site is a user's "lapse ui".
type site struct {
	terminal
	*harness.UI
}

func (t terminal) serve(program string, flags ...string) site {
	t.Helper()
	served, err := harness.StartUI(program, t.environment, flags...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, served.Stop()) })
	return site{t, served}
}

// send posts the form if there is one, and follows redirects. An address that is not whole is below the secret.
func (s site) send(address string, form url.Values, headers ...string) (status int, header http.Header, body string) {
	s.Helper()
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	if !strings.HasPrefix(address, "http:") {
		address = s.Address + address
	}
	request, err := http.NewRequestWithContext(s.Context(), method, address, strings.NewReader(form.Encode()))
	require.NoError(s, err)
	for _, each := range append(headers, "Content-Type: application/x-www-form-urlencoded") {
		name, value, _ := strings.Cut(each, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(s, err)
	defer func() { require.NoError(s, response.Body.Close()) }()
	read, err := io.ReadAll(response.Body)
	require.NoError(s, err)
	return response.StatusCode, response.Header, string(read)
}

// source asks for a page until it is whole and has the text.
func (s site) source(address, text string) (body string) {
	s.Helper()
	err := harness.Until(s.Context(), func() (bool, error) {
		_, _, body = s.send(address, nil)
		return strings.Contains(body, text) && !strings.Contains(body, "Reading…"), nil
	})
	require.NoError(s, err, "waiting for %q in\n%s", text, body)
	return body
}

// formOf names the object as its page does.
func formOf(resource string, o object, pairs ...string) url.Values {
	form := url.Values{"kind": {resource}, "ns": {o.GetNamespace()}, "name": {o.GetName()}, "uid": {string(o.GetUID())}}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	return form
}

func pageOf(resource string, o object) string { return "object?" + formOf(resource, o).Encode() }

func rowOf(o object) string { return "#row-" + string(o.GetUID()) }

// visit is a site in a browser.
type visit struct {
	site
	tab context.Context
}

func (t terminal) visit(tab context.Context, flags ...string) visit {
	t.Helper()
	return visit{t.serve(binary, flags...), tab}
}

func evaluate[T any](v visit, format string, values ...any) (T, error) {
	ctx, cancel := context.WithTimeout(v.tab, harness.Patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(format, values...)))
}

func (v visit) value(expression string) string {
	v.Helper()
	value, err := evaluate[string](v, "String(%s)", expression)
	require.NoError(v, err, expression)
	return value
}

func (v visit) do(actions ...chromedp.Action[chromedp.Void]) {
	v.Helper()
	ctx, cancel := context.WithTimeout(v.tab, harness.Patience)
	defer cancel()
	require.NoError(v, chromedp.Do(ctx, actions...))
}

// await waits for a script's expression to hold, whichever page is being loaded meanwhile.
func (v visit) await(format string, values ...any) {
	v.Helper()
	if harness.Until(v.Context(), func() (bool, error) {
		holds, _ := evaluate[bool](v, "document.readyState == 'complete' && Boolean("+format+")", values...)
		return holds, nil
	}) != nil {
		require.FailNow(v, "waiting for "+fmt.Sprintf(format, values...), v.value("location.href + document.body.innerText"))
	}
}

func (v visit) open(address string) {
	v.Helper()
	v.do(chromedp.Navigate(v.Address + address))
}

// shows waits until the element is visible, with the text.
func (v visit) shows(selector, text string) {
	v.Helper()
	v.await("[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && e.innerText.includes(%q))", selector, text)
}

func (v visit) lacks(selector string) {
	v.Helper()
	v.await("!document.querySelector('#loading') && !document.querySelector(%q)?.checkVisibility()", selector)
}

// press activates a link or a button from the keyboard, and waits for the page that follows.
func (v visit) press(selector string) {
	v.Helper()
	v.focus(selector)
	v.value("window.before = true")
	v.do(chromedp.KeyEvent("\r"))
	v.await("!window.before")
}

func (v visit) focus(selector string) {
	v.Helper()
	v.await("(e => (e?.focus(), e?.select?.(), e && e == document.activeElement))(document.querySelector(%q))", selector)
}

// enter types over what a field has.
func (v visit) enter(selector, text string) {
	v.Helper()
	v.focus(selector)
	v.do(chromedp.KeyEvent("\b" + text))
}

// lists waits until the coming deletions are just the objects of those names, in that order.
func (v visit) lists(names ...string) {
	v.Helper()
	v.await("!document.querySelector('#loading') && [...document.querySelectorAll('#coming .object a')].map(a => a.lastChild.data).join() == %q", strings.Join(names, ","))
}

// agreesWithPlan compares the order, the identity, the time or the reason, and the rule of each row.
func (v visit) agreesWithPlan(flags string) {
	v.Helper()
	var rows []string
	for _, item := range decode[plan](v.terminal, "lapse plan -o json "+flags).Items {
		outcome := item.Reason
		if item.Deletes {
			outcome = item.Deadline.UTC().Format("2006-01-02T15:04:05Z")
		}
		rows = append(rows, fmt.Sprint("row-", item.UID, " ", item.Namespace, " ", item.Resource, "/", item.Name, " ", outcome, " ", item.Rule))
	}
	require.NotEmpty(v, rows)
	v.await(`[...document.querySelectorAll('tr[id^=row-]')].map(row => (at => [row.id, at('.namespace').textContent, at('.object a').textContent,
		at('.when time')?.dateTime ?? at('.when').textContent, (at('.rule') ?? at('.why small')).firstChild?.data.split(',')[0].trim()].join(' '))(s => row.querySelector(s))).join() == %q`, strings.Join(rows, ","))
}
