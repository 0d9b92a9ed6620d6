package source

import (
	"context"
	"errors"
	"hash/maphash"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/watchlist"
)

var errNoStream = errors.New("the streaming list did not complete")

// StreamList is List in one watch request, which costs the API server far less than pages do. A server that lacks it
// may never end it, so the caller needs a deadline.
func (s Source) StreamList(ctx context.Context, selector string, take func(Item)) (version string, err error) {
	if s.fold != nil {
		return s.listReleases(ctx, Source.StreamList, take)
	}
	options, enabled, err := watchlist.PrepareWatchListOptionsFromListOptions(metav1.ListOptions{LabelSelector: selector})
	if err != nil || !enabled {
		return "", errNoStream
	}
	stream, err := s.Watch(ctx, options)
	if err != nil {
		return "", err
	}
	defer stream.Stop()
	for ctx.Err() == nil {
		switch event, err := stream.Next(); {
		case err != nil:
			return "", err
		case event.Type == apiwatch.Added:
			take(event.Item)
		case event.Type != apiwatch.Bookmark: // the server ignores sendInitialEvents, and will never mark their end
			return "", errNoStream
		case event.Meta.Annotations[metav1.InitialEventsAnnotationKey] == "true":
			return event.Meta.ResourceVersion, nil
		}
	}
	return "", errNoStream
}

// tryStreaming returns the version if a streaming list completes. Otherwise pages must follow, by way of the function
// that it returns, which leaves out what take has had.
func (s Source) tryStreaming(ctx context.Context, selector string, take func(Item)) (version string, takeRest func(Item)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(RequestTimeout, cancel)
	defer silence.Stop()
	seed, taken := maphash.MakeSeed(), map[uint64]struct{}{}
	digest := func(read Item) uint64 {
		return maphash.Comparable(seed, [2]string{read.Meta.Namespace, read.Meta.Name})
	}
	version, _ = s.StreamList(ctx, selector, func(read Item) { // the pages will tell what is wrong, if anything is
		silence.Stop()
		taken[digest(read)] = struct{}{}
		take(read)
		silence.Reset(RequestTimeout)
	})
	return version, func(read Item) {
		if _, had := taken[digest(read)]; !had {
			take(read)
		}
	}
}
