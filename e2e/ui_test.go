package e2e

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
)

// tour is an install with an archive, and a browser.
type tour struct {
	helmRelease
	tab     context.Context
	archive string
}

// both returns the pages of an administrator, and of a user who may only view the new namespace.
func (u tour) both(namespace string) (_ object, admin, viewer visit) {
	u.Helper()
	return u.apply(namespaceManifest(namespace)), u.user.visit(u.tab, u.archive), u.member("view", namespace).visit(u.tab, u.archive)
}

func TestThePagesShowAndDoWhatTheUserMay(t *testing.T) {
	tab, r := startBrowser(t), newHelmRelease(t)
	archive := "--archive=" + r.folderStore().location
	r.startShared(fmt.Sprintf("%s, extraArgs: [%q, --archive-secrets]", sharedPresets, archive))
	step := func(name string, test func(tour)) {
		r.step(t, name, func(r helmRelease) { test(tour{r, tab, archive}) })
	}
	step("the timeline and the list", theListFollowsTheCluster)
	step("an object", anObjectIsExtendedAndProtected)
	step("policies and the stop", theStopIsSetAndLifted)
	step("the archive", whatHasGoneIsRestored)
	step("markup", markupStaysText)
	step("secrets", noSecretIsShown)
	step("read-only", readOnlyChangesNothing)
}

func theListFollowsTheCluster(u tour) {
	shop, admin, viewer := u.both("shop")
	viewer.open("")
	viewer.shows("#nothing", "Nothing is going to expire")
	viewer.value("window.unreloaded = true")
	soon := u.configMap("soon", in(shop), ttl("30m"))
	u.configMap("later", in(shop), ttl("20d"))
	u.job("build", in(shop), ttl("3d"))
	u.secret("unseen", in(shop), ttl("4d"))
	u.configMap("kept", in(shop), protectedExpired)
	u.configMap("theirs", ttl("2d"))
	viewer.lists("soon", "build", "later")
	viewer.shows("#held tr", "Protected")
	viewer.agreesWithPlan("")
	assert.Equal(u, "true", viewer.value("window.unreloaded"))
	viewer.open("?ns=" + u.namespace)
	viewer.shows("#nothing", "Nothing is known to expire")
	assert.NotContains(u, viewer.value("document.body.innerHTML"), "theirs")

	admin.open("")
	admin.agreesWithPlan("-A")
	admin.lists("soon", "theirs", "build", "unseen", "later")
	zone, err := time.LoadLocation(browserZone)
	require.NoError(u, err)
	deadline := soon.GetCreationTimestamp().Add(30 * time.Minute)
	admin.shows(rowOf(soon), deadline.In(zone).Format("Mon 2 Jan, 15:04"))
	admin.press("#utc")
	admin.shows(rowOf(soon), deadline.UTC().Format("Mon 2 Jan, 15:04"))

	for _, v := range []visit{admin, viewer} {
		v.open("")
		v.press("#by-hour")
		v.press("#timeline .bars a")
		v.lists("soon")
		v.press("#by-day")
		v.press("#timeline .bars td:last-child a")
		v.lists("later")
		v.press("#clear")
		v.press(`#coming th a[href*="sort=name"]`)
		v.do(chromedp.KeyEvent("/"))
		v.await("document.activeElement.id == 'search'")
		v.enter("#search", "SHOP configmaps")
		v.lists("later", "soon")
		v.do(chromedp.Reload())
		v.lists("later", "soon")
		assert.Equal(u, "?q=SHOP+configmaps&sort=name", v.value("location.search"))
		v.enter("#search", "no such thing")
		v.shows("#nothing", "Nothing matches")
		v.press("#clear")
		v.focus("#kind")
		v.do(chromedp.KeyEvent("j"))
		v.lists("build")
	}
	admin.open("")
	admin.press(`#timeline tbody th a[title="` + u.namespace + `"]`)
	admin.lists("theirs")

	admin.do(chromedp.EmulateViewport(360, 800))
	for _, page := range []string{"", "?by=hour", "policies", "archive", pageOf("configmaps", soon)} {
		admin.open(page)
		admin.lacks("#failure")
		admin.await("document.documentElement.scrollWidth <= 360")
	}
	admin.do(chromedp.EmulateReset())
	admin.open("")
	admin.shows(rowOf(soon), "soon")
	u.patch(soon, expired)
	admin.lacks(rowOf(soon))
	admin.lacks("#lost")
	require.NoError(u, admin.Stop())
	admin.shows("#lost", "connection to lapse ui is lost")
}

func anObjectIsExtendedAndProtected(u tour) {
	namespace, admin, viewer := u.both("acting")
	web, _, pod := u.deployment("web", "", in(namespace), ttl("1d"))
	const named = "deploy/web -n acting"
	told := func() string { return explain(u.user, named).Deadline.UTC().Format(time.RFC3339) }
	for _, v := range []visit{admin, viewer} {
		v.open("")
		v.press(rowOf(web) + " a")
		v.shows("#verdict", told())
		v.shows("#rules", "ttl-label")
		v.shows("#along", pod.GetName())
	}
	for _, action := range []string{"extend", "protect"} {
		viewer.press("#" + action + " button")
		viewer.shows("#message.bad", `cannot patch resource "deployments"`)
	}
	assert.Equal(u, web.GetLabels(), u.current(web).GetLabels())

	admin.open(pageOf("deployments.apps", web))
	admin.enter("#extend [name=by]", "2 moons")
	admin.press("#extend button")
	admin.shows("#message.bad", `"2 moons"`)
	admin.enter("#extend [name=by]", "2d")
	admin.press("#extend button")
	requireGoesIn(u.user, named, 3*day)
	admin.shows("#message.good", told())
	admin.shows("#verdict", told())
	admin.enter("#protect [name=reason]", "the demo")
	admin.press("#protect button")
	requireGoesIn(u.user, named, 7*day)
	admin.shows("#message.good", "is protected until "+told())
	admin.shows("#guards", "the demo")

	viewer.open(pageOf("deployments.apps", web))
	viewer.press("#unprotect button")
	viewer.shows("#message.bad", `cannot patch resource "deployments"`)

	admin.open(pageOf("deployments.apps", web))
	admin.enter("#protect [name=for]", "5d")
	admin.press("#protect button")
	admin.shows("#confirm", "Shorten")
	requireGoesIn(u.user, named, 7*day)
	admin.press("#confirm button")
	requireGoesIn(u.user, named, 5*day)
	admin.press("#unprotect button")
	admin.press("#confirm button")
	requireGoesIn(u.user, named, 3*day)
	admin.shows("#message.good", told())

	due := u.configMap("due", in(namespace), protectedExpired)
	admin.open(pageOf("configmaps", due))
	admin.press("#protect button")
	admin.shows("#confirm", "Shorten")
	admin.press("#unprotect button")
	admin.shows("#confirm", "let it go")
	assert.Equal(u, due.GetResourceVersion(), u.current(due).GetResourceVersion())
	admin.press("#confirm button")
	admin.shows("#gone", "It is gone")

	shelter := u.apply(namespaceManifest("shelter", protected))
	sheltered := u.configMap("sheltered", in(shelter), expired)
	admin.open(pageOf("configmaps", sheltered))
	admin.shows("#verdict", "Is held back")
	admin.lacks("#unprotect")
	admin.open(pageOf("namespaces", shelter))
	admin.press("#unprotect button")
	admin.shows("#message", "what is in a Namespace")
	u.requirePresent(sheltered)

	namesake := u.configMap("due", in(namespace), protectedExpired)
	_, _, page := admin.send("unprotect", formOf("configmaps", due, "confirmed", "yes"))
	assert.Contains(u, page, "has been made anew")
	u.requirePresent(namesake)
	assert.Equal(u, namesake.GetLabels(), u.current(namesake).GetLabels())
	viewer.open(pageOf("configmaps", u.configMap("theirs", ttl("2d"))))
	viewer.shows("#failure", "forbidden")
}

func theStopIsSetAndLifted(u tour) {
	namespace, admin, viewer := u.both("stopping")
	for i := range 3 {
		u.configMap(numbered(i), in(namespace), doomed)
	}
	u.awaitReason(u.apply(manifest(policyVersion, "ExpiryPolicy", "hasty", spec(doomedConfigMaps, atOnce, "limits: {maxDeletes: 2}"), in(namespace))), "LimitReached")
	u.namespacePolicy("stopping", "{after: 9d}")
	for _, v := range []visit{admin, viewer} {
		v.open("")
		v.press(`nav a[href="policies"]`)
		v.shows(`[id$="/hasty"]`, "LimitReached")
		v.shows(`[id$="/hasty"] dl`, "Matched\n3")
		v.shows(`[id$="/hasty"] dl`, "tripped")
	}
	viewer.lacks(`[id$="/of-stopping"]`)
	viewer.press("#pause button")
	viewer.shows("#message.bad", "forbidden")
	viewer.lacks("#stop")

	admin.open("policies")
	admin.shows(`[id$="/of-stopping"]`, "Active")
	admin.enter("#pause input", "a bad policy")
	admin.press("#pause button")
	admin.shows("#stop", "a bad policy")
	waiting := u.configMap("waiting", in(namespace), expired)
	u.requireKept(waiting, "Paused")

	resume := func(v visit) {
		v.open("")
		v.focus("#stop summary")
		v.do(chromedp.KeyEvent("\r"))
		v.press("#stop button")
	}
	resume(viewer)
	viewer.shows("#message.bad", "forbidden")
	u.requirePresent(waiting)
	resume(admin)
	admin.lacks("#stop")
	u.requireDeleted(waiting)
}

func whatHasGoneIsRestored(u tour) {
	namespace, admin, viewer := u.both("restoring")
	gone, theirs := u.withData("settings", "colour: teal", in(namespace), expired), u.configMap("not-theirs", expired)
	u.requireDeleted(gone, theirs)
	preview := func(v visit) {
		v.open("archive")
		v.enter("#search", "settings")
		v.await("document.querySelectorAll('#entries tbody tr').length == 1")
		v.press("#entry-" + string(gone.GetUID()) + " a")
	}
	viewer.open("archive")
	viewer.shows("#entries", "settings")
	viewer.lacks("#entry-" + string(theirs.GetUID()))
	preview(viewer)
	viewer.shows("#preview", "forbidden")
	viewer.lacks("#restore")

	_, _, page := admin.send("restore", formOf("configmaps", gone))
	assert.Contains(u, page, "nothing is restored", "without a preview")
	preview(admin)
	admin.shows("#preview", "come back")
	assert.Contains(u, u.user.refused("kubectl -n restoring get cm/settings"), "NotFound")
	admin.press("#restore button")
	admin.shows("#message.good", "is restored")
	admin.shows("#verdict", "Protected")
	assert.Equal(u, gone.Object["data"], u.reborn(gone).Object["data"])

	bare := u.user.visit(u.tab)
	bare.open("archive")
	bare.shows("#nothing", "--archive")
}

func markupStaysText(u tour) {
	const markup = `"'><img src=x onerror=alert(1)><b id=injected>{{.}}`
	namespace, admin := u.apply(namespaceManifest("markup")), u.user.visit(u.tab, u.archive)
	role := u.apply(manifest("rbac.authorization.k8s.io/v1", "Role", fmt.Sprintf("%q", markup), "", in(namespace), ttl("1d")))
	kept := u.configMap("kept", in(namespace), protectedExpired, annotation(decide.ProtectReasonAnnotation, "<b id=injected>\u202e"))
	u.withData("odd", "a: b", in(namespace), doomed)
	u.awaitCount(u.apply(manifest(policyVersion, "ExpiryPolicy", "odd", spec(doomedConfigMaps, atOnce, condition(`object.data["<b id=injected>"] == ""`)), in(namespace))), "EvaluationError", 1)
	check := func(selector, text string) {
		admin.shows(selector, text)
		assert.Equal(u, "0", admin.value("document.querySelectorAll('#injected, main img').length"))
		assert.NotContains(u, admin.value("document.body.innerText"), "\u202e")
	}
	admin.open("?ns=markup")
	check(rowOf(role), markup)
	admin.enter("#search", markup)
	admin.lacks(rowOf(kept))
	admin.do(chromedp.Reload())
	admin.press(rowOf(role) + " a")
	check("h1", markup)
	admin.press("#protect button")
	check("#message", markup)
	admin.open(pageOf("configmaps", kept))
	check("#verdict", "<b id=injected>")
	admin.open("policies")
	check("#policies", "<b id=injected>")

	// Should markup ever get through, the browser still runs none of it.
	admin.value(`document.addEventListener("securitypolicyviolation", () => window.blocked = true),
		document.head.insertAdjacentHTML("beforeend", '<img src=x onerror="window.ran = true">')`)
	admin.await("window.blocked && !window.ran")
}

func noSecretIsShown(u tour) {
	needs(u, "helm")
	namespace, admin := u.apply(namespaceManifest("secrets")), u.user.visit(u.tab, u.archive)
	secret := func(name string, metadata ...string) object {
		return u.apply(manifest("v1", "Secret", name, "stringData: {key: "+password+"}", append(metadata, in(namespace))...))
	}
	quoted := secret("quoted", doomed, annotation("kubectl.kubernetes.io/last-applied-configuration", password))
	gone := secret("gone", expired)
	u.awaitCount(u.apply(manifest(policyVersion, "ExpiryPolicy", "quoting",
		spec("match: {resources: [secrets], names: [quoted]}", atOnce, condition(`{"a": true}[object.data.key]`)), in(namespace))), "EvaluationError", 1)
	u.user.must("helm -n secrets install living " + previewChart + " --labels cleanup.kyverno.io/ttl=2d; helm -n secrets install ended " + previewChart + dueAtOnce)
	u.requireDeleted(gone)
	u.awaitOutput(u.user.shell, "lapse restore --list -n secrets "+u.archive, "releases.helm.sh/ended")
	const release = "?kind=releases.helm.sh&ns=secrets&name="
	for page, text := range map[string]string{
		"?ns=secrets": "EvaluationError", "policies": "quoting", pageOf("secrets", quoted): "EvaluationError", "object" + release + "living": "Would go along",
		"object?kind=secrets&ns=secrets&name=sh.helm.release.v1.living.v1": "Guards", "object?kind=namespaces&name=secrets": "Would go along",
		"archive": "ended", "restore" + release + "ended": "come back", "restore?" + formOf("secrets", gone).Encode(): "come back",
	} {
		assert.NotRegexp(u, password+"|aHVzaC1odXNo|H4sI", admin.source(page, text), page)
	}
	admin.open("object" + release + "living")
	admin.shows("#along", "configmaps/")
	admin.press("#extend button")
	requireGoesIn(u.user, "release/living -n secrets", 3*day)
}

func readOnlyChangesNothing(u tour) {
	v, o := u.user.visit(u.tab, "--read-only", u.archive), u.configMap("watched", protectedExpired)
	for page, text := range map[string]string{pageOf("configmaps", o): "Protected", "policies": "hasty", "archive": "settings"} {
		v.open(page)
		v.shows("main", text)
		v.lacks("form[method=post], a[href^=restore]")
	}
	for _, action := range []string{"extend", "protect", "unprotect", "pause", "resume", "restore"} {
		status, _, body := v.send(action, formOf("configmaps", o, "by", "1d", "confirmed", "yes"))
		assert.Equal(u, http.StatusForbidden, status, action)
		assert.Contains(u, body, "--read-only")
	}
	assert.Equal(u, o.GetResourceVersion(), u.current(o).GetResourceVersion())
}
