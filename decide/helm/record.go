package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SkipHooksKey lets a release go without its delete hooks. It is a label or an annotation of the record, or an
// annotation in Chart.yaml.
const SkipHooksKey = "lapse.dev/skip-hooks"

// Limits bounds the work on one record.
type Limits struct {
	// Bytes is its unpacked size. Values is for one document of its manifest, and the whole may have five times that.
	Bytes, Values int
}

// Ordinary returns limits that nearly all records are within, and that cost little memory.
func Ordinary() Limits { return Limits{Bytes: 2 << 20, Values: 20_000} }

// Largest returns those past which a record is refused.
func Largest() Limits { return Limits{Bytes: 32 << 20, Values: 400_000} }

// ErrTooLarge marks a record that passes its Limits.
var ErrTooLarge = errors.New("it is too large")

// The parsers' own errors are never passed on, since they quote the text.
var errDamaged = errors.New("it is not gzipped JSON in base64, as Helm writes it")

// stored is what lapse reads of a record. That leaves out the values, the notes and the chart's templates.
type stored struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Version   int32  `json:"version"`
	Info      struct {
		FirstDeployed json.RawMessage `json:"first_deployed,omitempty"`
		LastDeployed  json.RawMessage `json:"last_deployed,omitempty"`
		Description   string          `json:"description"`
		Status        string          `json:"status"`
	} `json:"info"`
	Chart struct {
		Metadata json.RawMessage `json:"metadata,omitempty"`
	} `json:"chart"`
	Manifest    string          `json:"manifest"`
	Hooks       json.RawMessage `json:"hooks,omitempty"`
	ApplyMethod string          `json:"apply_method,omitempty"`
}

// unpack takes the Secret's data.release as the API server's JSON has it, which is base64 once more.
func unpack(data string, limits Limits) (record stored, err error) {
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, base64.NewDecoder(base64.StdEncoding, strings.NewReader(data))))
	if err != nil {
		return record, errDamaged
	}
	switch encoded, err := io.ReadAll(io.LimitReader(unpacked, int64(limits.Bytes)+1)); {
	case len(encoded) > limits.Bytes:
		return record, fmt.Errorf("%w: it unpacks to more than %d MiB", ErrTooLarge, limits.Bytes>>20)
	case err != nil || json.Unmarshal(encoded, &record) != nil:
		return record, errDamaged
	}
	return record, nil
}

// Contents is all that is kept of a record's body.
type Contents struct {
	// Namespace is that of the release, which is not always the record's.
	Namespace string
	// Objects are those of the manifest, in the order of an uninstall. There are none if Helm has uninstalled them.
	Objects []Object
	// DeleteHook names one that Helm would run, unless there is none or the release says to go without them.
	DeleteHook string
}

// Read takes a record's metadata and its data.release. Its errors quote nothing of the body.
func Read(record *metav1.ObjectMeta, data string, limits Limits) (*Contents, error) {
	body, err := unpack(data, limits)
	if err != nil {
		return nil, err
	} else if revision, _ := RevisionOf(record); revision != (Revision{body.Name, body.Version}) {
		return nil, errors.New("its body is that of another release or revision")
	}
	contents := &Contents{Namespace: body.Namespace}
	if body.Info.Status == "uninstalled" {
		return contents, nil
	}
	if contents.DeleteHook, err = body.deleteHook(limits); err != nil {
		return nil, err
	} else if body.skipsHooks(record) {
		contents.DeleteHook = ""
	}
	contents.Objects, err = objectsOf(body.Manifest, limits)
	return contents, err
}

func (s *stored) deleteHook(limits Limits) (string, error) {
	if bytes.Count(s.Hooks, []byte(",")) > limits.Values {
		return "", fmt.Errorf("%w: its hooks have more than %d values", ErrTooLarge, limits.Values)
	}
	var hooks []struct {
		Name, Kind string
		Events     []string
	}
	if s.Hooks != nil && json.Unmarshal(s.Hooks, &hooks) != nil {
		return "", errDamaged
	}
	for _, hook := range hooks {
		if slices.Contains(hook.Events, "pre-delete") || slices.Contains(hook.Events, "post-delete") {
			return fmt.Sprintf("%.400q", hook.Kind+"/"+hook.Name), nil
		}
	}
	return "", nil
}

func (s *stored) skipsHooks(record *metav1.ObjectMeta) bool {
	var chart struct {
		Annotations struct {
			SkipHooks string `json:"lapse.dev/skip-hooks"`
		}
	}
	_ = json.Unmarshal(s.Chart.Metadata, &chart) // then it says nothing
	return slices.ContainsFunc([]string{record.Labels[SkipHooksKey], record.Annotations[SkipHooksKey], chart.Annotations.SkipHooks}, func(value string) bool {
		return strings.EqualFold(strings.TrimSpace(value), "true")
	})
}

// Lock returns the record of the next revision, as a pending upgrade to the same manifest. Only one writer can create
// that name, and Helm upgrades no release that is pending.
func Lock(top *metav1.ObjectMeta, data string, limits Limits, now time.Time) (*corev1.Secret, error) {
	body, err := unpack(data, limits)
	if err != nil {
		return nil, err
	}
	revision, _ := RevisionOf(top)
	revision = revision.Next()
	body.Version, body.Info.Status, body.Info.Description = revision.Number, lockStatus, "It has expired, and lapse is removing it"
	body.Info.LastDeployed = []byte(strconv.Quote(now.Format(time.RFC3339Nano)))
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(writer).Encode(body), writer.Close()); err != nil {
		return nil, errDamaged
	}
	number := strconv.Itoa(int(revision.Number))
	return &corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: top.Namespace, Name: revision.RecordName(),
			Labels: map[string]string{"owner": "helm", "name": revision.Release, "version": number, "status": lockStatus, LockKey: number},
			// It must not outlast a release whose records someone else deletes.
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: top.Name, UID: top.UID}},
		},
		Type: "helm.sh/release.v1", Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, packed.Bytes())},
	}, nil
}
