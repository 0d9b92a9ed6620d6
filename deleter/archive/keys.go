package archive

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
)

const (
	// A key is root, the day in UTC, the namespace, the resource and the file.
	root     = "deleted/"
	keyDepth = 5
	// noNamespace is the name of none.
	noNamespace = "_cluster"
	maxName     = 120 // leaves room for the UID and a temporary suffix in a file's name
)

// ownKey also matches what a write that was cut short leaves in a folder.
var ownKey = regexp.MustCompile(`^` + root + `\d{4}-\d\d-\d\d/[^/]+/[^/]+/[^/]+@[^/]+\.json(\.[0-9a-f]+\.tmp)?$`)

func keyOf(deletion Deletion) string {
	return root + deletion.Time.UTC().Format(time.DateOnly) + "/" +
		prefixOf(Query{Namespace: deletion.Namespace, Resource: deletion.Resource, Name: deletion.Name}) + escape(strings.TrimSuffix(string(deletion.UID)+"."+deletion.Part, ".")) + ".json"
}

// Subject returns the part of a key from Find that the entries of one name share.
func Subject(key string) string {
	subject, _, _ := strings.Cut(key[len(root+time.DateOnly):], "@")
	return subject
}

func escape(name string) string {
	if name = url.QueryEscape(name); len(name) > maxName {
		return fmt.Sprintf("%.*s~%.8x", maxName-17, name, sha256.Sum256([]byte(name)))
	}
	return name
}

// Query picks entries. With a Name, it needs the Resource, and an empty Namespace means none. Otherwise that means any.
type Query struct {
	Namespace, Resource, Name string
	Since                     time.Time
}

func prefixOf(query Query) string {
	switch {
	case query.Name != "":
		return cmp.Or(query.Namespace, noNamespace) + "/" + query.Resource + "/" + escape(query.Name) + "@"
	case query.Namespace != "":
		return query.Namespace + "/"
	default:
		return ""
	}
}

// Find returns the keys of the entries, by day. Those of the day of Since may be older than that.
func (a *Archive) Find(ctx context.Context, query Query) (keys []string, err error) {
	days, err := a.days(ctx, func(day time.Time) bool { return day.AddDate(0, 0, 1).After(query.Since) })
	for _, day := range days {
		found, err := a.list(ctx, day+prefixOf(query), "")
		if err != nil {
			return nil, err
		}
		keys = append(keys, slices.DeleteFunc(found, func(key string) bool { return !ownKey.MatchString(key) || path.Ext(key) != ".json" })...)
	}
	return keys, err
}

func (a *Archive) days(ctx context.Context, wanted func(time.Time) bool) ([]string, error) {
	prefixes, err := a.list(ctx, root, "/")
	return slices.DeleteFunc(prefixes, func(prefix string) bool {
		day, err := time.Parse(time.DateOnly+"/", strings.TrimPrefix(prefix, root))
		return err != nil || !wanted(day)
	}), err
}

func (a *Archive) list(ctx context.Context, prefix, delimiter string) (keys []string, err error) {
	if a.folder != "" {
		return a.walk(ctx, prefix, delimiter != "")
	}
	for token := blob.FirstPageToken; len(token) > 0; {
		var page []*blob.ListObject
		if page, token, err = a.bucket.ListPage(ctx, token, 1000, &blob.ListOptions{Prefix: prefix, Delimiter: delimiter}); err != nil {
			return nil, err
		}
		for _, object := range page {
			keys = append(keys, object.Key)
		}
	}
	return keys, nil
}

// walk is list for a folder. The library would walk it anew for each page, and pass over what it cannot read.
func (a *Archive) walk(ctx context.Context, prefix string, shallow bool) (keys []string, err error) {
	top := path.Dir(prefix)
	if !fs.ValidPath(top) {
		return nil, nil
	}
	err = fs.WalkDir(os.DirFS(a.folder), top, func(key string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || key == top || !strings.HasPrefix(key, prefix):
		case !entry.IsDir():
			keys = append(keys, key)
		case shallow:
			keys = append(keys, key+"/")
			return fs.SkipDir
		}
		return cmp.Or(err, ctx.Err())
	})
	return keys, err
}

// expire removes the entries of the days that ended before the time, and nothing that lapse did not write.
// It asks halted before each.
func (a *Archive) expire(ctx context.Context, before time.Time, halted func() bool) (removed int, err error) {
	days, err := a.days(ctx, func(day time.Time) bool { return !day.AddDate(0, 0, 1).After(before) })
	for _, day := range days {
		keys, err := a.list(ctx, day, "")
		if err != nil {
			return removed, err
		}
		for _, key := range slices.DeleteFunc(keys, func(key string) bool { return !ownKey.MatchString(key) }) {
			if halted() {
				return removed, errHalted
			}
			if err := a.bucket.Delete(ctx, key); err != nil && gcerrors.Code(err) != gcerrors.NotFound {
				return removed, err
			}
			removed++
			for folder := path.Dir(key); a.folder != "" && folder+"/" != root && os.Remove(filepath.Join(a.folder, folder)) == nil; {
				folder = path.Dir(folder)
			}
		}
	}
	return removed, err
}
