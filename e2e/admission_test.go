package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide"
)

type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

// take returns what has been heard since the last call.
func (w *warnings) take() string {
	text := strings.Join(*w, "\n")
	*w = nil
	return text
}

func (s *scene) listeningClient(config *rest.Config) (client.Client, *warnings) {
	s.Helper()
	config, heard := rest.CopyConfig(config), &warnings{}
	config.WarningHandler, config.QPS = heard, -1
	listening, err := client.New(config, client.Options{})
	require.NoError(s, err)
	return listening, heard
}

// tryCreate asks the API server whether it would take the object from the client.
func (s *scene) tryCreate(author client.Client, document string) error {
	s.Helper()
	o := &unstructured.Unstructured{}
	require.NoError(s, yaml.Unmarshal([]byte(document), o))
	o.SetNamespace(s.namespace)
	return author.Create(s.Context(), o, client.DryRunAll)
}

func (s *scene) metadataPatch(metadata ...string) client.Patch {
	s.Helper()
	patch, err := yaml.YAMLToJSON([]byte("metadata: {" + strings.Join(metadata, ", ") + "}"))
	require.NoError(s, err)
	return client.RawPatch(types.MergePatchType, patch)
}

// actingAs returns a client of that user, in the groups given.
func (s *scene) actingAs(user string, groups ...string) client.Client {
	s.Helper()
	config := rest.CopyConfig(cluster.Admin())
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	acting, _ := s.listeningClient(config)
	return acting
}

// copiedConfigMap makes one as Kubernetes' controllers would, whose keys admission never refuses.
func (s *scene) copiedConfigMap(name string, metadata ...string) object {
	s.Helper()
	o := &unstructured.Unstructured{}
	require.NoError(s, yaml.Unmarshal([]byte(manifest("v1", "ConfigMap", name, "", append(metadata, "namespace: "+s.namespace)...)), o))
	require.NoError(s, s.actingAs("system:kube-controller-manager", "system:masters").Create(s.Context(), o))
	return o
}

// installAdmission installs lapse with the rights on ConfigMaps, and waits until the last of its bindings is in force.
func (s *scene) installAdmission() (client.Client, *warnings) {
	s.Helper()
	s.removeAllAtEnd(s.applyFiles("../deploy/chart/presets/configmaps.yaml")...)
	s.installManifest()
	s.awaitInstalledRight("delete", "configmaps")
	admin, heard := s.listeningClient(cluster.Admin())
	s.until("the policies are in force", func() bool {
		require.NoError(s, s.tryCreate(admin, manifest("v1", "Secret", "trial", "", protected)))
		return heard.take() != ""
	})
	return admin, heard
}

func TestWhoeverWritesALabelThatWillNotWorkIsWarned(t *testing.T) {
	s := newBareScene(t)
	s.removeAtEnd(s.apply(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", unique("no-watch"),
		`rules: [{apiGroups: [""], resources: [serviceaccounts], verbs: [list, delete]}]`, `labels: {lapse.dev/aggregate-to-controller: "true"}`)))
	admin, heard := s.installAdmission()
	s.awaitInstalledRight("delete", "serviceaccounts")
	requireHeard := func(want, about string) {
		t.Helper()
		if want == "" {
			assert.Empty(t, heard.take(), about)
		} else if assert.Len(t, *heard, 1, about) {
			assert.Contains(t, heard.take(), want, about)
		}
	}
	for _, test := range []struct{ kind, metadata, want string }{
		{"ConfigMap", ttl("2h"), ""},
		{"ConfigMap", ttl("30"), `value "30", which is malformed`},
		{"ConfigMap", protected, ""},
		{"Secret", ttl("2h"), "lapse has no right to delete secrets: grant"},
		{"Secret", ttl("never"), ""},
		{"Secret", protected, "lapse cannot see this protection, as it has no right to list secrets"},
		{"Secret", `labels: {lapse.dev/protect: "false"}`, ""},
		{"ServiceAccount", ttl("2030-01-02"), "lapse has no right to list and watch serviceaccounts"},
	} {
		require.NoError(t, s.tryCreate(admin, manifest("v1", test.kind, "trial", "", test.metadata)))
		requireHeard(test.want, test.kind+" "+test.metadata)
	}

	o := s.configMap("existing")
	for _, step := range []struct{ metadata, want string }{
		{ttl("2h"), "2h counts from the creation of this object at " + o.GetCreationTimestamp().UTC().Format(time.RFC3339) + ", or from this change if"},
		{"labels: {other: label}", ""},
		{ttl("2030-01-02"), ""},
		{expired, ""},
		{ttl("3h") + ", " + annotation(decide.RenewedAtAnnotation, ago(0)), ""},
		{ttl("4h"), "4h counts from the time in lapse.dev/renewed-at"},
		{ttl("1M"), "malformed"},
		{unlabelled, ""},
	} {
		// The API server tries a patch on its cache's version first, and keeps the warnings of that try. This waits for the cache.
		_, err := cluster.Clientset.CoreV1().ConfigMaps(s.namespace).Get(t.Context(), o.GetName(), metav1.GetOptions{ResourceVersion: o.GetResourceVersion()})
		require.NoError(t, err)
		require.NoError(t, admin.Patch(t.Context(), o, s.metadataPatch(step.metadata)))
		requireHeard(step.want, step.metadata)
	}
}

func TestAdmissionWarnsOfJustTheValuesThatLapseRefuses(t *testing.T) {
	s := newBareScene(t)
	admin, heard := s.installAdmission()
	values := strings.Fields(`0 00 30 90s 1h30m 1H30M 1M 1d30M 1h30M30M 1d-12h 1d_12h 1d--2h 2weeks 2hrs 1.5d 1.d 1..5d 1y 1y6d 1mo 10ay x5m 1_000s 1e3s
		PT1H30M P1DT12H P1M PT1M P1Y P PT P1DT P1W2D P2D1W pt5m never FOREVER nevermore 106751d 106752d 999999d 15250w 15251w 106751d23h 106751d24h
		P106752D 2562047h 2562048h 9223372036s 9223372037s 9999999999999ms 9999999999999us 153722867m 153722868min 99999999999999999999ns
		2030-01-02 2030-01-02T030405Z 2030-01-02t030405.5z 2030-01-02T240000Z 2030-01-02T030460Z 2030-01-02T030405 2030-1-2 9999-12-31 1969-12-31 1970-01-01
		0001-01-01 2025-02-30 2025-02-29 2028-02-29 2000-02-29 2100-02-29 2400-02-29 2030-04-31 2030-12-31 2030-13-01 2030-00-01 2030-01-00`)
	units := strings.Fields(`ns nano nanos nanosecs nanoseconds us micro microsec ms Ms MS milli millis millisecond s S sec secs seconds m M min Mins minute
		h H hr hrs hour hours d D day days w W wk wks week weeks mo month y yr hs ds ss mss`)
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for _, unit := range units {
		values = append(values, "1"+unit, "99999999"+unit)
	}
	for range 300 {
		term := func(units ...string) string { return pick("0", "7", "1.5", "2.", "90000") + pick(units...) }
		iso := func() string { return pick("", term("W", "D", "H", "M", "S", "Y", "d", "m")) }
		values = append(values, term(units...)+pick("", "", "-", "_", ".")+term(units...), "P"+iso()+iso()+pick("T", "T", "")+iso()+iso(),
			fmt.Sprintf("%d-%02d-%02d", 1960+4*random.IntN(60)+random.IntN(2), random.IntN(14), 27+random.IntN(6)))
	}
	resource, refused := &decide.Resource{Namespaced: true}, 0
	for _, value := range append(values, "") {
		require.Empty(t, validation.IsValidLabelValue(value))
		meta := metav1.ObjectMeta{Name: "trial", Namespace: s.namespace, Labels: map[string]string{decide.TTLLabel: value}}
		invalid := slices.ContainsFunc(new(decide.Guards).Record(resource, &meta).Warnings(), func(w decide.Warning) bool { return w.Reason == decide.InvalidTTL })
		require.NoError(t, admin.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: meta}, client.DryRunAll))
		warning := heard.take()
		assert.Equal(t, invalid, strings.Contains(warning, "malformed"), "%q: %s", value, warning)
		if invalid {
			refused++
		}
	}
	assert.InDelta(t, len(values)/2, refused, float64(len(values)/4), "both sides are tried")
}

func TestItTakesTheRightToDeleteToHaveAnObjectDeleted(t *testing.T) {
	s := newBareScene(t)
	s.grantIn(s.namespace, "create,patch", "configmaps", "pods/status", "namespaces")
	s.installAdmission()
	editor, _ := s.listeningClient(s.credentials)
	renewed, orphan := annotation(decide.RenewedAtAnnotation, ago(0)), annotation(decide.PropagationAnnotation, "Orphan")
	var refused []func() error
	for name, test := range map[string]struct {
		before, change string
		allowed        bool
	}{
		"add a TTL":               {"labels: {}", ttl("1h"), false},
		"change it":               {ttl("1h"), ttl("2h"), false},
		"remove it":               {ttl("1h"), unlabelled, true},
		"change something else":   {ttl("1h") + ", " + renewed, "labels: {a: b}, annotations: {a: b}", true},
		"renew":                   {ttl("1h"), renewed, false},
		"take a renewal back":     {ttl("1h") + ", " + renewed, "annotations: null", false},
		"stop orphaning":          {ttl("1h") + ", " + orphan, "annotations: null", false},
		"protect":                 {ttl("1h"), protected, true},
		"reword a protection":     {protected, `labels: {lapse.dev/protect: "yes"}`, true},
		"unprotect":               {protected, "labels: null", false},
		"turn protection off":     {protected, `labels: {lapse.dev/protect: "false"}`, false},
		"weaken a protection":     {protected + ", " + annotation(decide.ProtectLabel, "true"), unprotected, false},
		"unprotect by annotation": {annotation(decide.ProtectLabel, "true"), "annotations: null", false},
		"remove never":            {ttl("Never"), unlabelled, false},
	} {
		o := s.copiedConfigMap(unique("trial"), test.before)
		change := func() error { return editor.Patch(t.Context(), o, s.metadataPatch(test.change)) }
		if err := change(); test.allowed {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, "it takes the right to delete configmaps", name)
			require.True(t, apierrors.IsForbidden(err), name)
			refused = append(refused, change)
		}
	}
	require.NoError(t, s.tryCreate(editor, manifest("v1", "ConfigMap", "new", "", expired)))
	pod, namespace := s.pod("pod"), s.apply(namespaceManifest(s.namespace, protected))
	require.ErrorContains(t, editor.Status().Patch(t.Context(), pod, s.metadataPatch(expired)), "it takes the right to delete pods")
	require.ErrorContains(t, editor.Patch(t.Context(), namespace, s.metadataPatch(unprotected)), "it takes the right to delete namespaces")

	s.grantIn(s.namespace, "delete", "configmaps")
	for _, change := range refused {
		require.NoError(t, change())
	}
}

// requireBackstop sends DELETEs as the install in that namespace, which may delete ConfigMaps in the scene's.
func (s *scene) requireBackstop(home string, protections ...string) {
	s.Helper()
	credentials, err := cluster.Credentials(s.Context(), home, "lapse")
	require.NoError(s, err)
	lapse, _ := s.listeningClient(credentials)
	try := func(o object) error { return lapse.Delete(s.Context(), o, client.DryRunAll) }
	for _, metadata := range append(protections, protected, `labels: {lapse.dev/protect: ""}`, annotation(decide.ProtectLabel, "true"), ttl("Forever")) {
		o := s.copiedConfigMap(unique("kept"), metadata)
		require.ErrorContains(s, try(o), "lapse may not delete a protected object", metadata)
		s.remove(o) // anyone else may
	}
	plain := s.configMap(unique("plain"), `labels: {lapse.dev/protect: "false"}`)
	require.NoError(s, try(plain))
	s.apply(namespaceManifest(s.namespace, protected))
	s.until("the Namespace covers it", func() bool { return strings.Contains(fmt.Sprint(try(plain)), "in a protected Namespace") })
	s.apply(namespaceManifest(s.namespace, ttl("never")))
	s.until("never covers no contents", func() bool { return try(plain) == nil })
	s.apply(namespaceManifest(s.namespace))
}

func TestTheAPIServerRefusesLapseTheDeletionOfAProtectedObject(t *testing.T) {
	s := newBareScene(t)
	s.installAdmission()
	s.requireBackstop("lapse")
	credentials, err := cluster.Credentials(t.Context(), "lapse", "lapse")
	require.NoError(t, err)
	lapse, _ := s.listeningClient(credentials)
	require.ErrorContains(t, lapse.Delete(t.Context(), s.configMap("system", "namespace: kube-system")), "a protected namespace or anything in it")
}

// BenchmarkAdmission measures one client's requests, one after another, without the admission policies and with them.
func BenchmarkAdmission(b *testing.B) {
	for _, state := range []string{"without", "with"} {
		b.Run(state, func(b *testing.B) {
			ownCluster(b)
			s := newBareScene(b)
			if state == "with" {
				s.installAdmission()
			}
			create := func(labels map[string]string) error {
				meta := metav1.ObjectMeta{Name: unique("created"), Labels: labels}
				_, err := cluster.Clientset.CoreV1().ConfigMaps(s.namespace).Create(b.Context(), &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
				return err
			}
			inAdmission := func() float64 {
				body, err := cluster.Clientset.RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context())
				require.NoError(b, err)
				return sumSeries(b, string(body), "apiserver_admission_controller_admission_duration_seconds_sum", `name="ValidatingAdmissionPolicy"`)
			}
			o := s.configMap("updated")
			for _, request := range []struct {
				name string
				send func() error
			}{
				{"create", func() error { return create(nil) }},
				{"create-labelled", func() error { return create(map[string]string{decide.TTLLabel: "2h"}) }},
				{"annotate", func() error { return patchMetadata(b.Context(), o, annotation("note", unique("text"))) }},
			} {
				b.Run(request.name, func(b *testing.B) {
					before := inAdmission()
					for b.Loop() {
						require.NoError(b, request.send())
					}
					b.ReportMetric((inAdmission()-before)*1e6/float64(b.N), "admission-µs/op")
				})
			}
		})
	}
}
