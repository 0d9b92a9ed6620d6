package archive

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const temporary = ".tmp"

// removeAbandoned removes from a folder what writes that were cut short have left, unless it was written to since the
// time. It reports whether it has left any such file, which another process may still be writing.
func (a *Archive) removeAbandoned(ctx context.Context, before time.Time) (removed int, left bool, err error) {
	if a.folder == "" {
		return 0, false, nil
	}
	err = fs.WalkDir(os.DirFS(a.folder), strings.TrimSuffix(root, "/"), func(key string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(key, temporary) && ownKey.MatchString(key) {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil && info.ModTime().After(before) {
				left = true
			} else if err == nil {
				removed++
				err = os.Remove(filepath.Join(a.folder, key))
			}
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return ctx.Err()
		}
		return err
	})
	return removed, left, err
}

// removeAttempts removes what earlier writes of the key have left. Were one still under way, it would fail and be repeated.
func (a *Archive) removeAttempts(key string) {
	if a.folder == "" {
		return
	}
	folder, name := filepath.Split(filepath.Join(a.folder, key))
	entries, _ := os.ReadDir(folder) // removeAbandoned gets what this misses
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), name+".") && strings.HasSuffix(entry.Name(), temporary) {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}
