package source

import (
	"bytes"
	"errors"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kube-lapse/lapse/informers/internal/excerpt"
)

// The numbers of the fields of Kubernetes' envelope and its type, of lists, and of watch events and their objects.
const (
	typeField, contentField, kindField = 1, 2, 2
	itemsField                         = 2
	changeField, objectField, rawField = 1, 2, 1
)

const metadataKind = "PartialObjectMetadata"

// excerpts is how a Source reads bodies from protobuf, until it meets one that it cannot be sure of.
type excerpts struct {
	plan    *excerpt.Plan
	givenUp atomic.Bool
}

// accept returns the header for a list, or else for a watch.
func (s Source) accept(list bool) string {
	switch {
	case !s.bodies:
		form := ";as=" + metadataKind + ";g=meta.k8s.io;v=v1,"
		if list {
			form = ";as=" + metadataKind + "List;g=meta.k8s.io;v=v1,"
		}
		return runtime.ContentTypeProtobuf + form + runtime.ContentTypeJSON + form + runtime.ContentTypeJSON
	case s.excerpts != nil && !s.excerpts.givenUp.Load():
		return runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	default:
		return runtime.ContentTypeJSON
	}
}

func isProtobuf(contentType string) bool {
	return strings.HasPrefix(contentType, runtime.ContentTypeProtobuf)
}

// protobufKind is that of the objects that the Source can take as protobuf.
func (s Source) protobufKind() string {
	if s.bodies {
		return s.resource.Kind
	}
	return metadataKind
}

// openEnvelope returns the message inside, unless that is of another kind. client-go would copy it three times.
func openEnvelope(encoded []byte, kind string) ([]byte, error) {
	encoded, marked := bytes.CutPrefix(encoded, []byte("k8s\x00"))
	typeMeta, typeErr := excerpt.Find(encoded, typeField)
	content, _ := excerpt.Find(encoded, contentField)
	if found, err := excerpt.Find(typeMeta.Bytes, kindField); !marked || typeErr != nil || err != nil || string(found.Bytes) != kind {
		return nil, errors.New("the answer is not a " + kind)
	}
	return content.Bytes, nil
}

// metas gives each object of one answer a place for its metadata.
type metas struct {
	reuse bool
	last  *metav1.ObjectMeta
}

func (m *metas) empty() *metav1.ObjectMeta {
	if !m.reuse || m.last == nil {
		m.last = &metav1.ObjectMeta{}
	}
	clear(m.last.Labels)
	clear(m.last.Annotations)
	*m.last = metav1.ObjectMeta{Labels: m.last.Labels, Annotations: m.last.Annotations}
	return m.last
}

// fromProtobuf reads one object, which has no envelope. After excerpt.ErrUnsure, the Source asks for JSON.
func (s Source) fromProtobuf(encoded []byte, into *metav1.ObjectMeta, withBody bool) (read Item, err error) {
	metadata, err := excerpt.Find(encoded, excerpt.MetadataField)
	if read.Meta = into; err != nil || read.Meta.Unmarshal(metadata.Bytes) != nil {
		return Item{}, errNoObject
	}
	if withBody {
		read.Body, err = s.excerpt(encoded)
	}
	return read, err
}

func (s Source) excerpt(encoded []byte) (map[string]any, error) {
	if s.excerpts != nil {
		if body, err := s.excerpts.plan.Read(encoded); !errors.Is(err, excerpt.ErrUnsure) || !s.excerpts.givenUp.Swap(true) {
			return body, err
		}
	}
	return nil, errors.New("the server answers in protobuf, and was asked for JSON")
}
