package rig

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"os/exec"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
)

// Download is the limit for reading. It takes a streaming list of the run's objects as protobuf, with lapse's
// credentials, and throws it away. It returns the seconds that this took, or NaN if the server has no streaming lists.
func (s *Site) Download(ctx context.Context, kind Kind, bodies bool) (seconds float64, err error) {
	if err := s.EnsureAccount(ctx); err != nil {
		return 0, err
	}
	return s.download(ctx, s.Namespace, kind, bodies)
}

func (s *Site) download(ctx context.Context, namespace string, kind Kind, bodies bool) (seconds float64, err error) {
	client, err := kubernetes.NewForConfig(s.account)
	if err != nil {
		return 0, err
	}
	accept := runtime.ContentTypeProtobuf
	if !bodies {
		accept += ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began := time.Now()
	stream, err := client.CoreV1().RESTClient().Get().Namespace(namespace).Resource(kind.Resource).SetHeader("Accept", accept).VersionedParams(&metav1.ListOptions{
		Watch: true, SendInitialEvents: new(true), AllowWatchBookmarks: true, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}, scheme.ParameterCodec).Stream(ctx)
	if apierrors.IsInvalid(err) {
		return math.NaN(), nil
	} else if err != nil {
		return 0, fmt.Errorf("cannot download %s: %w", kind.Resource, err)
	}
	defer func() { _ = stream.Close() }()
	frames, frame := protobuf.LengthDelimitedFramer.NewFrameReader(io.NopCloser(bufio.NewReaderSize(stream, 64<<10))), make([]byte, 4<<20)
	for {
		length, err := frames.Read(frame)
		if err != nil {
			return 0, fmt.Errorf("cannot download %s: %w", kind.Resource, err)
		} else if bytes.Contains(frame[:min(length, 16)], []byte(watch.Bookmark)) && bytes.Contains(frame[:length], []byte(metav1.InitialEventsAnnotationKey)) {
			return time.Since(began).Seconds(), nil
		}
	}
}

// Plan runs "lapse plan" with lapse's credentials, over the whole of a sandbox and else over the run's Namespace.
// It returns the seconds that this took, and the number of lines.
func (s *Site) Plan(ctx context.Context) (seconds float64, lines int, err error) {
	scope := "--all-namespaces"
	if s.box == nil {
		scope = "--namespace=" + s.Namespace
	}
	kubeconfig, remove, err := writeKubeconfig(s.account)
	if err != nil {
		return 0, 0, err
	}
	defer remove()
	began := time.Now()
	output, err := exec.CommandContext(ctx, s.Lapse, "plan", "--kubeconfig", kubeconfig, scope).Output()
	if err != nil {
		return 0, 0, fmt.Errorf("lapse plan fails: %w", err)
	}
	return time.Since(began).Seconds(), bytes.Count(output, []byte("\n")), nil
}
