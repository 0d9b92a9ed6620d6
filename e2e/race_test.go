package e2e

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestNoObjectIsDeletedAfterTheRemovalOfItsLabelWasAcknowledged(t *testing.T) {
	const count, removers = 500, 32
	s := newScene(t, "configmaps")
	proxy := s.throughProxy()
	deadline := time.Now().Add(6 * time.Second).Truncate(time.Second)
	s.configMaps(count, withTTL(instant(deadline)))
	// A slow path to the server widens the window in which a DELETE is on its way while the label goes.
	proxy.inject(sent(http.MethodDelete, ""), func(_ http.ResponseWriter, _ *http.Request, pass func()) {
		<-time.After(30 * time.Millisecond)
		pass()
	})
	s.start()
	<-time.After(time.Until(deadline))

	order := make(chan int, count)
	for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(count) {
		order <- i
	}
	close(order)
	results := make([]error, count)
	var group sync.WaitGroup
	for range removers {
		group.Go(func() {
			for i := range order {
				_, results[i] = cluster.Clientset.CoreV1().ConfigMaps(s.namespace).Patch(t.Context(), numbered(i), types.MergePatchType,
					[]byte(`{"metadata":{"labels":null}}`), metav1.PatchOptions{})
			}
		})
	}
	group.Wait()
	s.passTime(2)

	var acknowledged, left []string
	for i, err := range results {
		if !apierrors.IsNotFound(err) {
			require.NoError(t, err)
			acknowledged = append(acknowledged, numbered(i))
		}
	}
	for _, configMap := range s.configMapsLeft() {
		left = append(left, configMap.Name)
	}
	refused := len(proxy.seen(sent(http.MethodDelete, ""))) - 1 - (count - len(left))
	t.Logf("%d removals were acknowledged, %d objects are left, and the server refused %d DELETEs", len(acknowledged), len(left), refused)
	assert.Equal(t, acknowledged, left)
	assert.NotEmpty(t, acknowledged, "lapse won every race, so nothing was shown")
}
