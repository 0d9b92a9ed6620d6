package access

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

func withClient(t *testing.T, test func(*testing.T, *fakeapi.Server, *Client, *Catalog)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		api := fakeapi.New(t)
		client, err := New(api.REST(), &http.Client{Transport: api}, clock.RealClock{})
		require.NoError(t, err)
		served, err := client.Discover(t.Context(), &Catalog{})
		require.NoError(t, err)
		test(t, api, client, served)
	})
}

func TestAResourceKeepsItsAddressAndAFailedDiscoveryIsNoAnswer(t *testing.T) {
	withClient(t, func(t *testing.T, api *fakeapi.Server, client *Client, served *Catalog) {
		again, err := client.Discover(t.Context(), served)
		require.NoError(t, err)
		assert.Same(t, served.ConfigMaps(), again.ConfigMaps())
		assert.True(t, again.Resources[schema.ParseGroupResource("widgets.example.com")].Custom)
		api.Fail(fakeapi.Request{Verb: "discover"}, http.StatusNotFound)
		_, err = client.Discover(t.Context(), served)
		require.Error(t, err)
	})
}

func TestRightsAreReviewedAgainOnlyWhereTheRulesHaveChanged(t *testing.T) {
	withClient(t, func(t *testing.T, api *fakeapi.Server, client *Client, served *Catalog) {
		reviews := fakeapi.Request{Resource: "selfsubjectaccessreviews.authorization.k8s.io"}
		first, err := client.Look(t.Context(), &Permissions{}, served, Question{})
		require.NoError(t, err)
		before := api.Count(reviews)
		api.Deny("configmaps", decide.Delete)
		second, err := client.Look(t.Context(), first, served, Question{})
		require.NoError(t, err)
		assert.Equal(t, before+3, api.Count(reviews))
		assert.Same(t, first.Grant(served.Namespaces().Everywhere()), second.Grant(served.Namespaces().Everywhere()))
		assert.Contains(t, second.Grant(served.ConfigMaps().In("ci")).Missing, "cannot delete configmaps")
		assert.Equal(t, "get,list,watch", second.Granted()[""]["configmaps"])

		api.Fail(fakeapi.Request{Verb: "create"}, http.StatusInternalServerError)
		_, err = client.Look(t.Context(), second, served, Question{})
		require.Error(t, err)
	})
}

func TestANewRightToListOutdatesThePermissions(t *testing.T) {
	withClient(t, func(t *testing.T, api *fakeapi.Server, client *Client, served *Catalog) {
		api.Deny("secrets", decide.AllVerbs)
		known, err := client.Look(t.Context(), &Permissions{}, served, Question{})
		require.NoError(t, err)
		current := func() *Permissions { return known }
		assert.False(t, client.CheckForNewRights(t.Context(), current, "ci"))
		api.Deny("secrets", decide.Delete)
		time.Sleep(3 * time.Second)
		assert.True(t, client.CheckForNewRights(t.Context(), current, "ci"))
		assert.True(t, known.OutdatedFor(api.Key("ConfigMap default/any")))
	})
}

func TestANewRightInATenantsNamespaceHoldsThatAlone(t *testing.T) {
	withClient(t, func(t *testing.T, api *fakeapi.Server, client *Client, served *Catalog) {
		api.Deny("secrets", decide.AllVerbs)
		known, err := client.Look(t.Context(), &Permissions{}, served, Question{ForPolicies: []decide.Target{{Area: served.ConfigMaps().In("ci")}}})
		require.NoError(t, err)
		api.Deny("secrets", decide.Delete)
		assert.True(t, client.CheckForNewRights(t.Context(), func() *Permissions { return known }, "ci"))
		assert.True(t, known.OutdatedFor(api.Key("ConfigMap ci/any")))
		assert.True(t, known.OutdatedFor(api.Key("Namespace ci")))
		assert.False(t, known.OutdatedFor(api.Key("ConfigMap default/any")))
	})
}

func TestPublishedRightsWithholdWhatTheControllerWouldBeRefused(t *testing.T) {
	withClient(t, func(t *testing.T, _ *fakeapi.Server, _ *Client, served *Catalog) {
		assumed := Granted{"ci": {"configmaps": "list,delete"}}.Assume(served, nil)
		assert.False(t, assumed.Withholds(decide.List, served.ConfigMaps().In("ci")))
		assert.True(t, assumed.Withholds(decide.List, served.ConfigMaps().In("other")))
		assert.True(t, assumed.ListsSomewhere(served.ConfigMaps()))
		assert.False(t, assumed.MayList(schema.GroupResource{Group: "unheard.example.com"}))
		assert.True(t, Granted(nil).Assume(served, nil).MayList(schema.GroupResource{Group: "unheard.example.com"}))
	})
}
