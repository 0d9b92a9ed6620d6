package e2e

import (
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
)

func TestThePagesAreServedOnlyToTheirUser(t *testing.T) {
	s := parallelScene(t, "configmaps")
	o, user := s.configMap("x", ttl("1d")), s.terminal()
	served, other := user.serve(binary, "-n", s.namespace), user.serve(binary, "-n", s.namespace, "--address", "localhost:0")
	address, err := url.Parse(served.Address)
	require.NoError(t, err)
	origin, secret := "http://"+address.Host, strings.Trim(address.Path, "/")
	require.Equal(t, "127.0.0.1", address.Hostname())
	require.GreaterOrEqual(t, len(secret), 26)
	require.NotContains(t, other.Address, secret)

	for name, request := range map[string]struct{ base, header string }{
		"no secret":        {origin + "/", "Origin: " + origin},
		"half the secret":  {origin + "/" + secret[:13] + "/", "Origin: " + origin},
		"more than it":     {origin + "/" + secret + "A/", "Origin: " + origin},
		"another Host":     {served.Address, "Host: rebound.example.com:" + address.Port()},
		"another origin":   {served.Address, "Origin: http://example.com"},
		"another port":     {served.Address, "Origin: http://127.0.0.1:1"},
		"a hidden origin":  {served.Address, "Origin: null"},
		"another site":     {served.Address, "Sec-Fetch-Site: cross-site"},
		"a site next door": {served.Address, "Sec-Fetch-Site: same-site"},
	} {
		for page, form := range map[string]url.Values{"": nil, "assets/style.css": nil, "protect": formOf("configmaps", o)} {
			status, _, body := served.send(request.base+page, form, request.header)
			assert.Equal(t, http.StatusForbidden, status, "%s: %s", name, page)
			assert.NotContains(t, body, secret)
		}
	}
	status, _, _ := served.send("protect?"+formOf("configmaps", o).Encode(), nil)
	assert.Equal(t, http.StatusMethodNotAllowed, status)
	status, _, _ = served.send("protect", formOf("configmaps", o, "reason", strings.Repeat("x", 20_000)))
	assert.Equal(t, http.StatusBadRequest, status)
	assert.Equal(t, o.GetResourceVersion(), s.current(o).GetResourceVersion())

	status, header, _ := served.send("protect", formOf("configmaps", o), "Origin: "+origin, "Sec-Fetch-Site: same-origin")
	assert.Equal(t, http.StatusOK, status)
	assert.Contains(t, header.Get("Content-Security-Policy"), "default-src 'none'")
	assert.NotContains(t, header.Get("Content-Security-Policy"), "unsafe")
	assert.Contains(t, s.current(o).GetLabels(), decide.ProtectLabel)

	for _, elsewhere := range []string{":0", "0.0.0.0:0", "[::]:0", "example.com:80", "8000"} {
		assert.Contains(t, user.refused("lapse ui --address '"+elsewhere+"'"), "loopback only")
	}
	assert.Contains(t, user.refused("lapse ui --address "+address.Host), "a free port")
}

func TestThePagesSayWhenTheClusterIsSlowOrLost(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.grant("list", "*.*")
	o, proxy := s.configMap("x"), s.throughProxy()
	v := s.terminalAs(s.credentials).visit(startBrowser(t), "-n", s.namespace)
	release := proxy.holdUp(sent(http.MethodGet, "/configmaps/x"))
	v.open(pageOf("configmaps", o))
	v.shows("#loading", "Reading")
	release()
	v.shows("#verdict", "")

	v.open("")
	added := s.configMap("new", ttl("1d"))
	v.shows(rowOf(added), "configmaps/new")
	release = proxy.holdUp(sent(http.MethodGet, "/configmaps/new"))
	v.press(rowOf(added) + " a")
	v.shows("#verdict", "")
	v.shows("#outdated", "Reading")
	release()
	v.shows("#rules", "ttl-label")

	v.open("")
	v.shows(rowOf(added), "configmaps/new")
	heal := proxy.inject(func(request) bool { return true }, answer(http.StatusBadGateway, ""))
	v.shows("#stale", "cannot be read")
	v.shows(rowOf(added), "configmaps/new")
	heal()
	v.lacks("#stale")
}

// A single call of a method by a name that is no constant has the linker keep every method, which costs the controller memory.
func TestTheImagesBinaryHasNoDeadMethods(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "lapse")
	edges, err := exec.CommandContext(t.Context(), "go", "build", buildTags+",noui", "-ldflags=-s -w -dumpdep", "-o", program, "../cmd/lapse").CombinedOutput()
	require.NoError(t, err, "%.2000s", edges)
	for edge := range strings.Lines(string(edges)) {
		require.NotContains(t, edge, "<ReflectMethod>")
	}
	output, err := exec.CommandContext(t.Context(), program, "ui").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "on your own machine")
}

// BenchmarkUI takes turns between "plan -A" and a new "lapse ui", and reports medians. The first view runs from the start of the
// process until a page has every object counted. Each later one is asked for once, and the slowest counts. An
// object's page then has the verdict, and the time for the rest of it is reported apart.
func BenchmarkUI(b *testing.B) {
	const objects = 100_000
	s := newBareScene(b)
	s.configMaps(objects, asArtifact)
	user, timings := s.terminal(), map[string][]time.Duration{}
	measure := func(work func()) time.Duration {
		began := time.Now()
		work()
		return time.Since(began)
	}
	object := "object?kind=configmaps&ns=" + s.namespace + "&name="
	for b.Loop() {
		timings["plan-ms"] = append(timings["plan-ms"], measure(func() { user.must("lapse plan -A >/dev/null") }))
		var served site
		timings["first-view-ms"] = append(timings["first-view-ms"], measure(func() {
			served = user.serve(filepath.Join(plainBinaries, "lapse"))
			served.source("", "of 100,000")
		}))
		var slowest time.Duration
		for _, view := range []string{
			"", "?page=500", "?by=hour", "?sort=name", "?sort=-namespace", "?sort=rule", "?q=artifact+0999", "?ns=" + s.namespace + "&kind=configmaps",
			"policies", object + numbered(7),
		} {
			slowest = max(slowest, measure(func() {
				_, _, body := served.send(view, nil)
				require.NotContains(b, body, `id="loading"`, view)
				require.Contains(b, body, "</html>", view)
			}))
		}
		timings["later-view-ms"] = append(timings["later-view-ms"], slowest)
		timings["whole-object-ms"] = append(timings["whole-object-ms"], measure(func() { served.source(object+numbered(7), `id="along"`) }))
		require.NoError(b, served.Stop())
	}
	for unit, all := range timings {
		slices.Sort(all)
		b.Log(unit, all)
		b.ReportMetric(float64(all[len(all)/2].Milliseconds()), unit)
	}
}
