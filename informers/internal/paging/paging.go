// Package paging keeps the pages of a list within a number of bytes. The API server can only limit their objects.
package paging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// maxAnswer bounds a page that cannot be made smaller, since the server does not heed the limit.
const maxAnswer = 64 << 20

// errTooLarge is that of such a page.
var errTooLarge = fmt.Errorf("the server answers with more than %d MiB at once, and does not heed the limit of a page", maxAnswer>>20)

// Pager picks the limit of each page of one list. It aims at half of MaxBytes, and gives up on a page that passes that.
type Pager struct {
	FirstObjects, MaxObjects, MaxBytes int64

	limit int64
}

// Read calls request until it has had an answer whole. request must use the context, and a client that has Transport.
func (p *Pager) Read(ctx context.Context, request func(ctx context.Context, limit int64) (objects int, err error)) error {
	if p.limit == 0 {
		p.limit = p.FirstObjects
	}
	for {
		m := &meter{most: p.MaxBytes}
		if p.limit == 1 {
			m.most = maxAnswer
		}
		objects, err := request(context.WithValue(ctx, meterKey{}, m), p.limit)
		switch {
		case m.read <= m.most:
			if err == nil && objects > 0 {
				p.limit = max(1, min(p.MaxBytes/2*int64(objects)/max(1, m.read), 8*p.limit, p.MaxObjects))
			}
			return err
		case p.limit == 1:
			return errTooLarge
		}
		p.limit = max(1, p.limit/8)
	}
}

type meterKey struct{}

// meter is the body of a page, which fails once it passes its size.
type meter struct {
	io.ReadCloser
	read, most int64
}

func (m *meter) Read(into []byte) (int, error) {
	n, err := m.ReadCloser.Read(into)
	if m.read += int64(n); m.read > m.most {
		return 0, errors.New("the page is too large")
	}
	return n, err
}

// Transport measures the answers to the requests of a Pager.
func Transport(next http.RoundTripper) http.RoundTripper { return transport{next} }

type transport struct{ next http.RoundTripper }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if m, ok := request.Context().Value(meterKey{}).(*meter); ok && err == nil {
		m.ReadCloser, m.read, response.Body = response.Body, 0, m
	}
	return response, err
}

// WrappedRoundTripper lets client-go find the transport underneath.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }
