package source

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/decide"
)

var configMaps = &decide.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("configmaps"), Kind: "ConfigMap", Namespaced: true}

// answers has the body for each encoding.
type answers struct{ protobuf, json []byte }

func (a answers) RoundTrip(request *http.Request) (*http.Response, error) {
	body, kind := a.json, runtime.ContentTypeJSON
	if a.protobuf != nil && strings.HasPrefix(request.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
		body, kind = a.protobuf, runtime.ContentTypeProtobuf
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {kind}}, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

// readingNovel is for a rule that reads a field of ConfigMaps which only a newer server has.
func (a answers) readingNovel(t *testing.T) Source {
	t.Helper()
	client, err := New(&rest.Config{Host: "http://fake.invalid"}, &http.Client{Transport: a})
	require.NoError(t, err)
	return client.For(configMaps.Everywhere(), &decide.Rule{ReadsBody: true, Parts: decide.Parts{"novel": nil}})
}

func marshal(message interface{ Marshal() ([]byte, error) }) []byte {
	encoded, _ := message.Marshal()
	return encoded
}

func field(number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
}

func envelope(kind string, content []byte) []byte {
	return append([]byte("k8s\x00"), marshal(&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: kind}, Raw: content})...)
}

func frame(change, kind string, content []byte) []byte {
	event := marshal(&metav1.WatchEvent{Type: change, Object: runtime.RawExtension{Raw: envelope(kind, content)}})
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...)
}

var (
	plain = marshal(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "plain"}})
	newer = append(marshal(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "newer"}}), field(99, []byte("set"))...)
)

const newerAsJSON = `{"metadata": {"name": "newer"}, "novel": "set"}`

func TestAPageWithAnObjectThatNeedsJSONIsReadAgainAndHandedOverOnce(t *testing.T) {
	var read []any
	_, err := answers{
		envelope("ConfigMapList", append(field(itemsField, plain), field(itemsField, newer)...)),
		[]byte(`{"kind": "ConfigMapList", "items": [{"metadata": {"name": "plain"}}, ` + newerAsJSON + `]}`),
	}.readingNovel(t).List(t.Context(), "", func(item Item) { read = append(read, item.Meta.Name, item.Body["novel"]) })
	require.NoError(t, err)
	assert.Equal(t, []any{"plain", nil, "newer", "set"}, read)
}

func TestAWatchEndsBeforeAnObjectThatNeedsJSONAndTheNextAsksForThat(t *testing.T) {
	from := answers{
		append(frame("ADDED", "ConfigMap", plain), frame("ADDED", "ConfigMap", newer)...), []byte(`{"type": "ADDED", "object": ` + newerAsJSON + `}`),
	}.readingNovel(t)
	for _, want := range [][]any{{"plain", nil}, {"newer", "set"}} {
		stream, err := from.Watch(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		event, err := stream.Next()
		require.NoError(t, err)
		assert.Equal(t, want, []any{event.Meta.Name, event.Body["novel"]})
		_, err = stream.Next()
		assert.ErrorIs(t, err, io.EOF)
	}
}

func TestAnAnswerThatIsNoListIsNoEmptyOne(t *testing.T) {
	list := envelope("ConfigMapList", field(itemsField, plain))
	for name, answer := range map[string]answers{
		"nothing": {protobuf: []byte{}}, "a status": {protobuf: envelope("Status", nil)}, "another kind": {protobuf: envelope("SecretList", nil)},
		"cut short": {protobuf: list[:len(list)/2+10]}, "an empty object": {json: []byte("{}")}, "a page": {json: []byte("<html>")},
		"a null item": {json: []byte(`{"kind": "ConfigMapList", "items": [null]}`)},
	} {
		_, err := answer.readingNovel(t).List(t.Context(), "", func(Item) {})
		assert.Error(t, err, name)
	}
}

func TestAWatchTellsItsEndFromAFailure(t *testing.T) {
	expired, whole := apierrors.NewResourceExpired("too old").ErrStatus, frame("ADDED", "ConfigMap", plain)
	expiredAsJSON, _ := json.Marshal(map[string]any{"type": "ERROR", "object": expired})
	ends := func(err error) bool { return errors.Is(err, io.EOF) }
	fails := func(err error) bool { return err != nil && !ends(err) }
	for name, test := range map[string]struct {
		answers
		is func(error) bool
	}{
		"a status":         {answers{protobuf: frame("ERROR", "Status", marshal(&expired))}, apierrors.IsResourceExpired},
		"a status as JSON": {answers{json: expiredAsJSON}, apierrors.IsResourceExpired},
		"half a frame":     {answers{protobuf: whole[:len(whole)-1]}, ends},
		"half an event":    {answers{json: []byte(`{"type": "ADDED", "obj`)}, ends},
		"another kind":     {answers{protobuf: frame("ADDED", "Secret", plain)}, fails},
		"an unknown type":  {answers{protobuf: frame("MOVED", "ConfigMap", plain)}, fails},
		"a page":           {answers{json: []byte("<html>")}, fails},
		"no end":           {answers{json: append([]byte(`{"type": "`), bytes.Repeat([]byte("a"), maxEvent)...)}, fails},
	} {
		stream, err := test.readingNovel(t).Watch(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		_, err = stream.Next()
		assert.True(t, test.is(err), "%s: %v", name, err)
	}
}

func TestAFleetingEventHasNothingOfTheOneBefore(t *testing.T) {
	full := metav1.ObjectMeta{Name: "full", Labels: map[string]string{decide.TTLLabel: "0"}, Annotations: map[string]string{"a": "b"}, Finalizers: []string{"kept"}}
	stream, err := answers{protobuf: append(frame("ADDED", "ConfigMap", marshal(&corev1.ConfigMap{ObjectMeta: full})), frame("ADDED", "ConfigMap", plain)...)}.
		readingNovel(t).Fleeting().Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	first, err := stream.Next()
	require.NoError(t, err)
	require.Equal(t, full, *first.Meta)
	second, err := stream.Next()
	require.NoError(t, err)
	assert.Equal(t, metav1.ObjectMeta{Name: "plain", Labels: map[string]string{}, Annotations: map[string]string{}}, *second.Meta)
}

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) { return t(request) }

func TestALongListGivesEachObjectOnceHoweverItsStreamEnds(t *testing.T) {
	const added, end = `{"type": "ADDED", "object": {"metadata": {"name": "%s"}}}`,
		`{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "9", "annotations": {"k8s.io/initial-events-end": "true"}}}}`
	for stream, want := range map[string][]string{
		fmt.Sprintf(added+added, "b", "a") + end: {"b", "a", "9"}, fmt.Sprintf(added, "b"): {"b", "a", "7"}, "<html>": {"a", "b", "7"},
	} {
		client, err := New(&rest.Config{Host: "http://fake.invalid"}, &http.Client{Transport: transport(func(request *http.Request) (*http.Response, error) {
			body := `{"kind": "List", "metadata": {"resourceVersion": "7", "continue": "more"}, "items": [{"metadata": {"name": "a"}}]}`
			if query := request.URL.Query(); query.Has("watch") {
				body = stream
			} else if query.Has("continue") {
				body = `{"kind": "List", "items": [{"metadata": {"name": "b"}}]}`
			}
			return answers{json: []byte(body)}.RoundTrip(request)
		})})
		require.NoError(t, err)
		client.StreamsLongLists = true
		var names []string
		version, err := client.Metadata(configMaps.Everywhere()).List(t.Context(), "", func(item Item) { names = append(names, item.Meta.Name) })
		require.NoError(t, err)
		assert.Equal(t, want, append(names, version))
	}
}
