package archive

import (
	"cmp"
	"encoding/pem"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

func write(t *testing.T, a *Archive, name string, failure error) error {
	deletion := Deletion{Time: time.Now().UTC(), Resource: "configmaps", Namespace: "ci", Name: name, UID: "uid"}
	return a.Write(t.Context(), deletion, func(add func(map[string]any) error) error {
		return cmp.Or(add(map[string]any{"large": int64(1) << 60}), failure)
	})
}

func TestAnEntryIsStoredWholeOrNotAtAll(t *testing.T) {
	a, err := Open(t.Context(), t.TempDir(), true)
	require.NoError(t, err)
	const name = "../system:odd name"
	require.NoError(t, write(t, a, name, nil))
	require.ErrorIs(t, write(t, a, "half", io.ErrUnexpectedEOF), io.ErrUnexpectedEOF)
	all, err := a.Find(t.Context(), Query{Namespace: "ci"})
	require.NoError(t, err)
	named, err := a.Find(t.Context(), Query{Namespace: "ci", Resource: "configmaps", Name: name})
	require.NoError(t, err)
	require.Len(t, all, 1)
	assert.Equal(t, all, named)
	var objects []map[string]any
	deletion, err := a.Read(t.Context(), all[0], func(object map[string]any) { objects = append(objects, object) })
	require.NoError(t, err)
	assert.Equal(t, name, deletion.Name)
	assert.Equal(t, []map[string]any{{"large": int64(1) << 60}}, objects)
}

func TestOldEntriesGoUnlessLapseIsHaltedAndOtherFilesStay(t *testing.T) {
	folder := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		a, err := Open(t.Context(), folder, true)
		require.NoError(t, errors.Join(err, write(t, a, "old", nil)))
		keys, err := a.Find(t.Context(), Query{})
		require.NoError(t, err)
		entry := filepath.Join(folder, keys[0])
		abandoned, foreign := entry+".1f"+temporary, filepath.Join(filepath.Dir(entry), "notes.txt")
		for _, path := range []string{abandoned, foreign} {
			require.NoError(t, errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, time.Now(), time.Now())))
		}
		time.Sleep(72 * time.Hour)
		var halted atomic.Bool
		halted.Store(true)
		go a.Tidy(t.Context(), Upkeep{Retention: 24 * time.Hour, Halted: halted.Load, Clock: clock.RealClock{}, Log: slog.New(slog.DiscardHandler)})
		fakeapi.Pass(time.Minute)
		assert.FileExists(t, entry)
		assert.NoFileExists(t, abandoned)
		halted.Store(false)
		fakeapi.Pass(time.Minute)
		_, err = a.Read(t.Context(), keys[0], nil)
		require.ErrorIs(t, err, ErrGone)
		assert.FileExists(t, foreign)
	})
}

func TestAnotherS3ServerGetsAPlainPut(t *testing.T) {
	headers := make(chan http.Header, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { headers <- request.Header }))
	defer server.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	for name, value := range map[string]string{
		"AWS_CA_BUNDLE": authority, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "",
	} {
		t.Setenv(name, value)
	}
	for option, plain := range map[string]bool{"": true, "&request_checksum_calculation=when_supported": false} {
		a, err := Open(t.Context(), "s3://bucket?region=us-east-1&use_path_style=true&endpoint="+server.URL+option, true)
		require.NoError(t, err)
		require.NoError(t, write(t, a, "one", nil))
		header := <-headers
		assert.Equal(t, plain, header.Get("Content-Encoding")+header.Get("X-Amz-Trailer")+header.Get("X-Amz-Checksum-Crc32") == "", header)
	}
}
