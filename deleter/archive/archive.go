// Package archive keeps the objects that lapse deletes, in a folder or a bucket. docs/archive.md has the format.
package archive

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	_ "gocloud.dev/blob/s3blob" // serves s3:// addresses
	"gocloud.dev/gcerrors"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

const (
	// Version is that of the format. Every later release must read it.
	Version = "archive.lapse.dev/v1"
	kind    = "Deletion"

	// partSize is the least that S3 takes as one part of an upload.
	partSize = 5 << 20
	// maxIndentation is the levels, over all its lines, past which an object is written on one line.
	maxIndentation = 2 << 20
)

// ErrGone is that of an entry which has expired since it was found.
var ErrGone = errors.New("the entry is gone")

// errHalted is that of an expire that was told to stop.
var errHalted = errors.New("the removal of old entries was halted")

// Deletion is the first document of an entry. It has the fields of the audit line.
type Deletion struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Time       time.Time `json:"time"`
	Resource   string    `json:"resource"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
	Rule       string    `json:"rule"`
	TTL        string    `json:"ttl,omitempty"`
	Generation int64     `json:"generation,omitempty"`
	Reason     string    `json:"reason"`
	Deadline   time.Time `json:"deadline"`
	// Omitted is set if the object itself does not follow, as for a Secret. Its dependents still do.
	Omitted bool `json:"omitted,omitempty"`
	// Part tells apart the files of one release's entry. Each has some of its objects, and a later one has later versions.
	Part string `json:"part,omitempty"`
	// NotArchived is set for a Namespace and for an owner, unless the entry is from a release that did not record it.
	NotArchived *Omissions `json:"notArchived,omitempty"`
}

// Omissions is what went with a Namespace or an owner, and is not in its entry.
type Omissions struct {
	// Secrets are the names of its Secrets, unless they were archived or could not be listed.
	Secrets []string `json:"secrets,omitempty"`
	// Resources are those that lapse could not list there. They may have had no objects.
	Resources []string `json:"resources,omitempty"`
}

// Add takes others, which may be nil.
func (o *Omissions) Add(more *Omissions) {
	if more != nil {
		o.Secrets = slices.Compact(slices.Sorted(slices.Values(append(o.Secrets, more.Secrets...))))
		o.Resources = slices.Compact(slices.Sorted(slices.Values(append(o.Resources, more.Resources...))))
	}
}

// Archive is safe for concurrent use.
type Archive struct {
	bucket *blob.Bucket
	folder string // empty for a bucket
	syncs  folderSyncs
}

// Open takes a folder, or an address such as s3://bucket/prefix?region=eu-west-1. It makes a folder only if create is set.
func Open(ctx context.Context, location string, create bool) (*Archive, error) {
	if !strings.Contains(location, "://") {
		return openFolder(location, create)
	}
	address, err := url.Parse(location)
	if err != nil || address.Scheme != "s3" || address.Host == "" || address.User != nil {
		return nil, errors.New("give a folder, or an address such as s3://bucket/prefix?region=eu-west-1, with the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	// By default the SDK frames an upload as aws-chunked, with a checksum in a trailer, which only AWS is sure to take.
	if query := address.Query(); cmp.Or(query.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")) != "" {
		for _, setting := range []string{"request_checksum_calculation", "response_checksum_validation"} {
			query.Set(setting, cmp.Or(query.Get(setting), "when_required"))
		}
		address.RawQuery = query.Encode()
	}
	bucket, err := blob.OpenBucket(ctx, address.String())
	if err != nil {
		return nil, err
	}
	if prefix := strings.Trim(address.Path, "/"); prefix != "" {
		bucket = blob.PrefixedBucket(bucket, prefix+"/")
	}
	return &Archive{bucket: bucket}, nil
}

func openFolder(folder string, create bool) (*Archive, error) {
	bucket, err := fileblob.OpenBucket(folder, &fileblob.Options{CreateDir: create, DirFileMode: 0o700, NoTempDir: true, Metadata: fileblob.MetadataDontWrite})
	if err != nil {
		return nil, err
	}
	if _, err := os.ReadDir(filepath.Join(folder, root)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return &Archive{bucket: bucket, folder: filepath.Clean(folder)}, nil
}

// Write stores an entry whole or not at all, in the place of that day's earlier one for the object. fill adds its objects.
func (a *Archive) Write(ctx context.Context, deletion Deletion, fill func(add func(map[string]any) error) error) error {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	deletion.APIVersion, deletion.Kind = Version, kind
	var file *os.File
	key := keyOf(deletion)
	if deletion.Resource == "namespaces" { // that can be large; a folder of others can have many files
		a.removeAttempts(key)
	}
	writer, err := a.bucket.NewWriter(ctx, key, &blob.WriterOptions{
		ContentType: "application/json", BufferSize: partSize, MaxConcurrency: 1,
		BeforeWrite: func(as func(any) bool) error {
			as(&file)
			return nil
		},
	})
	if err != nil {
		return err
	}
	documents := json.NewEncoder(writer)
	documents.SetIndent("", "  ")
	documents.SetEscapeHTML(false)
	if err = documents.Encode(deletion); err == nil {
		err = fill(func(object map[string]any) error {
			if documents.SetIndent("", "  "); indentation(object, 1) > maxIndentation {
				documents.SetIndent("", "")
			}
			return documents.Encode(object)
		})
	}
	if err == nil && file != nil {
		err = file.Sync()
	}
	if err != nil {
		abandon() // or Close would keep what there is
	}
	if err := cmp.Or(err, writer.Close()); err != nil || file == nil {
		return err
	}
	return a.syncs.above(file.Name())
}

func indentation(content any, depth int) int {
	levels := depth
	switch content := content.(type) {
	case []any:
		for _, item := range content {
			levels += indentation(item, depth+1)
		}
	case map[string]any:
		for _, member := range content {
			levels += indentation(member, depth+1)
		}
	}
	return levels
}

// Read returns an entry's Deletion and, unless take is nil, hands over its objects: the one that was deleted, and then
// what went with it.
func (a *Archive) Read(ctx context.Context, key string, take func(map[string]any)) (deletion Deletion, err error) {
	reader, err := a.bucket.NewReader(ctx, key, nil)
	if gcerrors.Code(err) == gcerrors.NotFound {
		return deletion, ErrGone
	} else if err != nil {
		return deletion, fmt.Errorf("the entry %s cannot be read: %w", key, err)
	}
	defer func() { _ = reader.Close() }()
	documents := json.NewDecoder(reader)
	if err := documents.Decode(&deletion); err != nil {
		return deletion, fmt.Errorf("the entry %s is damaged: %w", key, err)
	} else if deletion.APIVersion != Version {
		return deletion, fmt.Errorf("the entry %s has the format %.100q: use a later release of lapse", key, deletion.APIVersion)
	}
	for count := 0; take != nil; count++ {
		var raw json.RawMessage
		var object map[string]any
		if err = documents.Decode(&raw); errors.Is(err, io.EOF) && (count > 0 || deletion.Omitted) {
			break
		} else if err == nil {
			err = utiljson.Unmarshal(raw, &object) // it keeps integers whole
		}
		if err != nil {
			return deletion, fmt.Errorf("the entry %s is damaged: %w", key, err)
		}
		take(object)
	}
	return deletion, nil
}
