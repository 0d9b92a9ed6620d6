package source

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/kube-lapse/lapse/informers/internal/excerpt"
)

const (
	maxEvent = 16 << 20 // as in client-go
	// quietBuffer is what a watch starts with unless it is a list. Most never have more than a bookmark.
	quietBuffer = 256
)

// Event is a change, or a bookmark.
type Event struct {
	Type apiwatch.EventType
	Item
	// after is set if the Item is not what the event was about.
	after string
}

// Version returns that from which another request goes on after the event.
func (e Event) Version() string { return cmp.Or(e.after, e.Meta.ResourceVersion) }

// Stream is one watch request. It has no goroutine, and reads an event only when asked for it.
type Stream interface {
	// Next waits no longer than the request's context lasts. It returns io.EOF if another request can go on from the
	// last event.
	Next() (Event, error)
	Stop()
}

// Watch opens one request. It returns io.EOF if the connection is lost before the answer.
func (s Source) Watch(ctx context.Context, options metav1.ListOptions) (Stream, error) {
	if s.fold != nil {
		return s.watchReleases(ctx, options)
	}
	var contentType string
	options.Watch, options.FieldSelector = true, s.byFields
	body, err := s.request(options).Stream(context.WithValue(ctx, contentTypeKey{}, &contentType))
	if err != nil {
		return nil, endOr(err)
	} else if !isProtobuf(contentType) {
		limit := &io.LimitedReader{R: body}
		return &jsonStream{request{s, body}, limit, json.NewDecoder(limit)}, nil
	}
	frames := bufio.NewScanner(body)
	if options.SendInitialEvents == nil {
		frames.Buffer(make([]byte, quietBuffer), maxEvent)
	} else {
		frames.Buffer(nil, maxEvent)
	}
	frames.Split(splitFrames)
	return &protobufStream{request{s, body}, frames, metas{reuse: s.fleeting}}, nil
}

// ErrBroken is the io.EOF of a request that the server has not ended.
var ErrBroken = fmt.Errorf("the connection was lost: %w", io.EOF)

// endOr takes a lost connection for an end of the request, as client-go does.
func endOr(err error) error {
	switch {
	case err == nil || err == io.EOF: //nolint:errorlint // one that is wrapped comes from the connection
		return io.EOF
	case utilnet.IsProbableEOF(err) || utilnet.IsTimeout(err):
		return ErrBroken
	default:
		return err
	}
}

type request struct {
	source Source
	body   io.Closer
}

func (r request) Stop() { _ = r.body.Close() }

func checkChange(change apiwatch.EventType) error {
	switch change {
	case apiwatch.Added, apiwatch.Modified, apiwatch.Deleted, apiwatch.Bookmark:
		return nil
	default:
		return fmt.Errorf("the watch has an event of the type %.40q", change)
	}
}

type jsonStream struct {
	request
	limit  *io.LimitedReader
	events *json.Decoder
}

func (s *jsonStream) Next() (event Event, err error) {
	var encoded struct {
		Type   apiwatch.EventType `json:"type"`
		Object json.RawMessage    `json:"object"`
	}
	s.limit.N = maxEvent
	if err := s.events.Decode(&encoded); err != nil && s.limit.N == 0 {
		return event, bufio.ErrTooLong
	} else if err != nil {
		return event, endOr(err)
	}
	if failure := (&apierrors.StatusError{}); encoded.Type == apiwatch.Error && json.Unmarshal(encoded.Object, &failure.ErrStatus) == nil {
		return event, failure
	} else if err := checkChange(encoded.Type); err != nil {
		return event, err
	}
	event.Type = encoded.Type
	event.Item, err = s.source.fromJSON(encoded.Object, metav1.TypeMeta{})
	return event, err
}

type protobufStream struct {
	request
	frames *bufio.Scanner
	metas  metas
}

// splitFrames finds those that have their length before them.
func splitFrames(buffered []byte, _ bool) (advance int, frame []byte, err error) {
	const header = 4
	if len(buffered) < header || uint64(len(buffered)-header) < uint64(binary.BigEndian.Uint32(buffered)) {
		return 0, nil, nil
	}
	end := header + int(binary.BigEndian.Uint32(buffered))
	return end, buffered[header:end], nil
}

func (s *protobufStream) Next() (event Event, err error) {
	if !s.frames.Scan() {
		return event, endOr(s.frames.Err())
	}
	change, frameErr := excerpt.Find(s.frames.Bytes(), changeField)
	object, _ := excerpt.Find(s.frames.Bytes(), objectField)
	envelope, objectErr := excerpt.Find(object.Bytes, rawField)
	if event.Type = apiwatch.EventType(change.Bytes); event.Type == apiwatch.Error {
		failure := &apierrors.StatusError{}
		if status, err := openEnvelope(envelope.Bytes, "Status"); err == nil && failure.ErrStatus.Unmarshal(status) == nil {
			return Event{}, failure
		}
	}
	content, err := openEnvelope(envelope.Bytes, s.source.protobufKind())
	if err := errors.Join(frameErr, objectErr, checkChange(event.Type), err); err != nil {
		return Event{}, err
	}
	event.Item, err = s.source.fromProtobuf(content, s.metas.empty(), s.source.bodies && event.Type != apiwatch.Bookmark)
	if errors.Is(err, excerpt.ErrUnsure) {
		return Event{}, io.EOF // the next request brings it again, as JSON
	}
	return event, err
}

type contentTypeKey struct{}

// typedAnswers tells a request its Content-Type, which client-go keeps to itself for a stream.
type typedAnswers struct{ next http.RoundTripper }

func (t typedAnswers) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if into, ok := request.Context().Value(contentTypeKey{}).(*string); ok && err == nil {
		*into = response.Header.Get("Content-Type")
	}
	return response, err
}
