package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFailedInstallLeavesNothingAndAFinishedOneIsNotRepeated(t *testing.T) {
	cache := t.TempDir()
	dir, in, attempts := filepath.Join(cache, "etcd-3"), installer{progress: io.Discard}, 0
	endingWith := func(err error) func(context.Context, string) error {
		return func(_ context.Context, scratch string) error {
			attempts++
			require.NoError(t, os.MkdirAll(filepath.Join(scratch, "bin", "etcd"), 0o750))
			return err
		}
	}

	err := in.once(t.Context(), dir, endingWith(errors.New("the disk is full")))
	require.ErrorContains(t, err, "the disk is full")
	require.ErrorContains(t, err, "set LAPSE_SANDBOX_BIN")
	left, err := os.ReadDir(cache)
	require.NoError(t, err)
	assert.Empty(t, left)

	for range 2 {
		require.NoError(t, in.once(t.Context(), dir, endingWith(nil)))
	}
	assert.DirExists(t, filepath.Join(dir, "etcd"))
	assert.Equal(t, 2, attempts)
}
