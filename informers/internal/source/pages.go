package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kube-lapse/lapse/informers/internal/excerpt"
	"github.com/kube-lapse/lapse/informers/internal/paging"
)

// A page is all that is ever in memory of a list's objects. They stay encoded until their turn.
const (
	// A first page of bodies is short, as they may be large.
	firstMetadataPage, firstBodyPage = 2000, 250
	maxPage, maxPageBytes            = 8000, 8 << 20
	pageTimeout                      = 70 * time.Second // just past the API server's own
)

// MaxNamespaceLists is how many namespaces are listed one by one before one list of them all is the cheaper.
const MaxNamespaceLists = 8

var errNoList = errors.New("the answer is not a list")

// page is one answer to a list.
type page struct {
	metav1.ListMeta
	size  int
	later bool // it is not the first
	item  func(i int) (Item, error)
}

// List hands over the objects one by one, and returns the version at which it began.
func (s Source) List(ctx context.Context, selector string, take func(Item)) (version string, err error) {
	if s.fold != nil {
		return s.listReleases(ctx, Source.List, take)
	}
	for next, err := range s.pages(ctx, selector) {
		if err != nil {
			return "", err
		} else if s.client.StreamsLongLists && !next.later && next.Continue != "" {
			var streamed string
			if streamed, take = s.tryStreaming(ctx, selector, take); streamed != "" {
				return streamed, nil
			}
		}
		version = cmp.Or(version, next.ResourceVersion)
		for i := range next.size {
			began := time.Now()
			read, err := next.item(i)
			if err != nil {
				return "", err
			}
			read.Decoding, read.LaterPage = time.Since(began), i == 0 && next.later
			if take(read); ctx.Err() != nil { // that may have cut its work short
				return "", ctx.Err()
			}
		}
	}
	return version, nil
}

// pages ends with the last page, or with an error.
func (s Source) pages(ctx context.Context, selector string) iter.Seq2[page, error] {
	pager := &paging.Pager{FirstObjects: firstMetadataPage, MaxObjects: maxPage, MaxBytes: maxPageBytes}
	if s.bodies {
		pager.FirstObjects, pager.MaxBytes = firstBodyPage, maxPageBytes/2
	}
	return func(yield func(page, error) bool) {
		// No resourceVersion: that makes the list current, and makes the server honour the limit.
		for options := (metav1.ListOptions{LabelSelector: selector, FieldSelector: s.byFields}); ; {
			var next page
			err := pager.Read(ctx, func(ctx context.Context, limit int64) (objects int, err error) {
				options.Limit = limit
				next, err = s.page(ctx, options)
				return next.size, err
			})
			next.later = options.Continue != ""
			// A list that outlasts its token is offered another, with which the remaining pages are newer.
			switch failure, _ := errors.AsType[*apierrors.StatusError](err); {
			case failure != nil && apierrors.IsResourceExpired(err) && next.later && failure.ErrStatus.Continue != "" && failure.ErrStatus.Continue != options.Continue:
				options.Continue = failure.ErrStatus.Continue
			case errors.Is(err, excerpt.ErrUnsure): // it is asked for again, as JSON
			case !yield(next, err) || err != nil || next.Continue == "":
				return
			default:
				options.Continue = next.Continue
			}
		}
	}
}

// page does without client-go's decoding, which would have all the objects in memory at once, and twice.
func (s Source) page(ctx context.Context, options metav1.ListOptions) (page, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	var contentType string
	answer := s.request(options).Do(ctx).ContentType(&contentType)
	if err := answer.Error(); err != nil {
		return page{}, err
	}
	encoded, _ := answer.Raw()
	if isProtobuf(contentType) {
		return s.protobufPage(encoded)
	}
	var list struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := utiljson.Unmarshal(encoded, &list); err != nil || list.Kind == "" || list.Items == nil && !strings.HasSuffix(list.Kind, "List") {
		return page{}, errNoList
	}
	return page{ListMeta: list.Metadata, size: len(list.Items), item: func(i int) (Item, error) { return s.fromJSON(list.Items[i], list.TypeMeta) }}, nil
}

func (s Source) protobufPage(encoded []byte) (read page, err error) {
	list, err := openEnvelope(encoded, s.protobufKind()+"List")
	if err != nil {
		return read, errNoList
	}
	var items [][]byte
	err = excerpt.Walk(list, func(entry excerpt.Field) (err error) {
		switch entry.Number {
		case excerpt.MetadataField:
			return read.Unmarshal(entry.Bytes)
		case itemsField:
			// One object that needs JSON must show before any of its page is handed over.
			if items = append(items, entry.Bytes); s.bodies {
				_, err = s.excerpt(entry.Bytes)
			}
		}
		return err
	})
	metas := &metas{reuse: s.fleeting}
	read.size, read.item = len(items), func(i int) (Item, error) { return s.fromProtobuf(items[i], metas.empty(), s.bodies) }
	return read, err
}
