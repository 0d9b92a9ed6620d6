package apicall

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
	"github.com/kube-lapse/lapse/informers/internal/access"
)

func withLookups(t *testing.T, test func(*testing.T, *fakeapi.Server, *Lookups)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		api := fakeapi.New(t)
		client, err := access.New(api.REST(), &http.Client{Transport: api}, clock.RealClock{})
		require.NoError(t, err)
		served, err := client.Discover(t.Context(), &access.Catalog{})
		require.NoError(t, err)
		test(t, api, New(Config{Client: client.Raw(), Permissions: func() *access.Permissions { return &access.Permissions{Catalog: served} }, Clock: clock.RealClock{}}))
	})
}

func query(resource, name string) decide.Query {
	return decide.Query{GroupVersionResource: schema.GroupVersionResource{Version: "v1", Resource: resource}, Namespace: "ci", Name: name}
}

func TestSessionsShareAnAnswerUntilItIsTooOldForOneOfThem(t *testing.T) {
	withLookups(t, func(t *testing.T, api *fakeapi.Server, lookups *Lookups) {
		var sessions sync.WaitGroup
		scan := lookups.Since(t.Context(), time.Now())
		defer scan.Release()
		fetch := func(session *Session) {
			_, err := session.Fetch(query("pods", ""))
			assert.NoError(t, err)
		}
		for range 8 {
			sessions.Go(func() {
				session := lookups.BeforeDelete(t.Context())
				defer session.Release()
				fetch(session)
			})
		}
		sessions.Wait()
		time.Sleep(decide.MaxLookupAge)
		fetch(scan)
		assert.Equal(t, 1, api.Count(fakeapi.Request{Verb: "list"}))
		fetch(lookups.BeforeDelete(t.Context()))
		assert.Equal(t, 2, api.Count(fakeapi.Request{Verb: "list"}))
	})
}

func TestOnlyTheServersOwnWordMakesAnObjectAbsent(t *testing.T) {
	withLookups(t, func(t *testing.T, api *fakeapi.Server, lookups *Lookups) {
		session := lookups.Since(t.Context(), time.Now())
		reply, err := session.Fetch(query("pods", "absent"))
		require.NoError(t, errors.Join(err, reply.Decode()))
		assert.Nil(t, reply.Content)

		api.Deny("pods", decide.Get)
		_, err = session.Fetch(query("pods", "denied"))
		require.ErrorContains(t, err, "grant get")
		_, err = session.Fetch(query("gadgets", ""))
		require.ErrorContains(t, err, "does not serve")
		assert.False(t, session.MayPass)
		api.Fail(fakeapi.Request{Verb: "list"}, http.StatusInternalServerError)
		_, err = session.Fetch(query("pods", ""))
		require.Error(t, err)
		assert.True(t, session.MayPass)
	})
}

func TestALookupReadsNoSecretsDataAndALargeAnswerNeedsRoom(t *testing.T) {
	withLookups(t, func(t *testing.T, api *fakeapi.Server, lookups *Lookups) {
		api.Apply("Secret ci/token", "data: {key: hunter2}", "metadata: {annotations: {"+corev1.LastAppliedConfigAnnotation+": hunter2}}")
		api.Apply("ConfigMap ci/large", "data: {text: "+strings.Repeat("a", smallLookup)+"}")
		session := lookups.Since(t.Context(), time.Now())
		reply, err := session.Fetch(query("secrets", ""))
		require.NoError(t, errors.Join(err, reply.Decode()))
		assert.Contains(t, fmt.Sprint(reply.Content), "token")
		assert.NotContains(t, fmt.Sprint(reply.Content), "hunter2")

		_, err = session.FetchWithin(query("configmaps", "large"), false)
		require.ErrorIs(t, err, ErrNeedsRoom)
		_, err = session.FetchWithin(query("configmaps", "large"), true)
		require.NoError(t, err)
	})
}
