package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// store is a place for an archive, and what lapse needs in its environment to reach it.
type store struct {
	location    string
	environment []string
}

func (s *scene) folderStore() store { return store{location: filepath.Join(s.TempDir(), "archive")} }

// bucketStore prepares a real S3 server on loopback, which runs once serve has returned. Until then its address refuses all.
func (s *scene) bucketStore() (_ store, serve func()) {
	s.Helper()
	needs(s, "minio")
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	s.Cleanup(refusing.Close)
	address, data := refusing.Listener.Addr().String(), s.TempDir()
	require.NoError(s, os.Mkdir(filepath.Join(data, "bucket"), 0o700))
	const user, password = "test-user", "test-password"
	return store{"s3://bucket/some/prefix?region=us-east-1&use_path_style=true&endpoint=http://" + address, []string{
			"AWS_ACCESS_KEY_ID=" + user, "AWS_SECRET_ACCESS_KEY=" + password, "AWS_EC2_METADATA_DISABLED=true",
			"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_PROFILE=", "AWS_SESSION_TOKEN=",
		}}, func() {
			refusing.Close()
			ctx, stop := context.WithCancel(context.WithoutCancel(s.Context()))
			server := exec.CommandContext(ctx, "minio", "server", "--quiet", "--address", address, data)
			server.Env = []string{"HOME=" + s.TempDir(), "MINIO_ROOT_USER=" + user, "MINIO_ROOT_PASSWORD=" + password, "MINIO_BROWSER=off", "MINIO_UPDATE=off"}
			require.NoError(s, server.Start())
			s.Cleanup(func() {
				stop()
				_ = server.Wait() // it was killed
			})
			s.until("the bucket is served", func() bool {
				request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, "http://"+address+"/minio/health/cluster", nil)
				require.NoError(s, err)
				response, err := http.DefaultClient.Do(request)
				return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
			})
		}
}

// archiving starts lapse with the archive, and returns a terminal in which $A is the flag that names it.
func (s *scene) archiving(in store, flags ...string) terminal {
	s.Helper()
	s.environment = slices.Concat(s.environment, in.environment)
	s.start(append(flags, "--archive="+in.location)...)
	return s.terminal(append(in.environment, "A=--archive="+in.location)...)
}

// reborn returns the object that has taken the name.
func (s *scene) reborn(o object) object {
	s.Helper()
	now := o.DeepCopy()
	require.NoError(s, cluster.Client.Get(s.Context(), client.ObjectKeyFromObject(o), now))
	require.NotEqual(s, o.GetUID(), now.GetUID())
	return now
}

func (t terminal) archived(flags string) (names []string) {
	t.Helper()
	for _, item := range decode[struct{ Items []verdict }](t, `lapse restore "$A" --list -o json `+flags).Items {
		names = append(names, item.Name)
	}
	return names
}
