package paging

import (
	"context"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// blanks answers with that many bytes.
type blanks int64

func (b blanks) Read(into []byte) (int, error) { return len(into), nil }

func (b blanks) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{Body: io.NopCloser(io.LimitReader(b, int64(b)))}, nil
}

func fetch(ctx context.Context, bytes int64) error {
	response, err := Transport(blanks(bytes)).RoundTrip(new(http.Request).WithContext(ctx))
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

func TestPagesShrinkForLargeObjectsAndGrowAgain(t *testing.T) {
	pager := &Pager{FirstObjects: 250, MaxObjects: 250, MaxBytes: 4 << 20}
	read := func(objectBytes int64) (limits []int64) {
		err := pager.Read(t.Context(), func(ctx context.Context, limit int64) (int, error) {
			limits = append(limits, limit)
			return int(limit), fetch(ctx, limit*objectBytes)
		})
		require.NoError(t, err)
		require.LessOrEqual(t, limits[len(limits)-1]*objectBytes, pager.MaxBytes)
		return limits
	}
	assert.Equal(t, []int64{250}, read(1000))
	assert.Equal(t, []int64{250, 31, 3}, read(900_000))
	assert.Equal(t, []int64{2}, read(1000))
	assert.Equal(t, []int64{16}, read(1000))
}

func TestAServerThatHeedsNoLimitIsReadUpToABound(t *testing.T) {
	for bytes, want := range map[int64]error{maxAnswer: nil, maxAnswer + 1: errTooLarge} {
		err := (&Pager{FirstObjects: 250, MaxObjects: 250, MaxBytes: 4 << 20}).Read(t.Context(), func(ctx context.Context, _ int64) (int, error) { return 9999, fetch(ctx, bytes) })
		require.ErrorIs(t, err, want)
	}
}
