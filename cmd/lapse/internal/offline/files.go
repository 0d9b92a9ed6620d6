package offline

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/kube-lapse/lapse/decide/manifest"
)

// Finding is a mistake in a file or, as a warning, a likely one. Line is 0 if it concerns all of it.
type Finding struct {
	File     string   `json:"file"`
	Line     int      `json:"line,omitempty"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
}

// Severity is that of a Finding.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

func (f Finding) String() string {
	return (&manifest.Error{File: f.File, Line: f.Line, Err: fmt.Errorf("%s: %s", f.Severity, f.Message)}).Error()
}

// Files is the objects of some files, and what has been found wrong with them.
type Files struct {
	Objects  []*manifest.Object
	Findings []Finding
	Count    int

	// inFolder holds the files that were not named outright, passedOver those of them that were not checked whole, and
	// overlays the folders with a kustomization.
	inFolder, passedOver, overlays map[string]bool
}

// Read takes files, folders with all that is below them, and "-" for stdin. exclude has globs for what is in the folders.
func Read(paths, exclude []string, stdin io.Reader) *Files {
	f := &Files{inFolder: map[string]bool{}, passedOver: map[string]bool{}, overlays: map[string]bool{}}
	var found []string
	for _, path := range paths {
		if info, err := os.Stat(path); path == "-" {
			text, err := manifest.Text(stdin)
			f.add("stdin", text, err)
		} else if err == nil && info.IsDir() {
			found = append(found, f.walk(path, exclude)...)
		} else {
			text, err := readText(path)
			f.add(path, text, err)
		}
	}
	f.addFromRepository(slices.DeleteFunc(found, func(path string) bool { return slices.Contains(paths, path) }))
	return f
}

// PassedOver counts the files in folders that were left out, whole or in part.
func (f *Files) PassedOver() int { return len(f.passedOver) }

func (f *Files) walk(folder string, exclude []string) (found []string) {
	excluded := false
	// Walking from within follows a link to the folder itself.
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(folder, name)
		hidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
		unwanted := name != "." && isExcluded(exclude, name, filepath.ToSlash(path), filepath.Base(name))
		switch excluded = excluded || unwanted; {
		case (hidden || unwanted) && entry.IsDir():
			return fs.SkipDir
		case err != nil:
			f.fail(path, err, Error)
		case !hidden && !unwanted && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			found = append(found, path)
		}
		return nil
	})
	if len(found) == 0 && !excluded {
		f.fail(folder, errors.New("it has no file whose name ends in .yaml, .yml or .json"), Error)
	}
	return found
}

// CheckExclude refuses a glob that cannot be read.
func CheckExclude(globs []string) error {
	for _, glob := range globs {
		if strings.TrimSpace(glob) == "" || !doublestar.ValidatePattern(glob) {
			return fmt.Errorf("--exclude is %q: write a name or a path, with * for any text and ** for any folders", glob)
		}
	}
	return nil
}

func isExcluded(globs []string, spellings ...string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		return slices.ContainsFunc(spellings, func(name string) bool {
			return doublestar.MatchUnvalidated(filepath.ToSlash(filepath.Clean(strings.TrimSpace(glob))), name)
		})
	})
}

func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return manifest.Text(file)
}

func (f *Files) add(name string, text []byte, err error) {
	var objects []*manifest.Object
	if err == nil {
		objects, err = manifest.Parse(name, text)
	}
	f.take(name, objects, err)
}

func (f *Files) take(name string, objects []*manifest.Object, err error) {
	if f.Count, f.Objects = f.Count+1, append(f.Objects, objects...); err != nil {
		f.fail(name, err, Error)
	} else if len(objects) == 0 {
		f.fail(name, errors.New("it has no objects"), Warning)
	}
}

func (f *Files) fail(name string, err error, severity Severity) {
	finding := Finding{File: name, Severity: severity}
	if placed, ok := errors.AsType[*manifest.Error](err); ok {
		finding.Line, err = placed.Line, placed.Err
	}
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	finding.Message = err.Error()
	f.Findings = append(f.Findings, finding)
}

func (f *Files) report(severity Severity, object *manifest.Object, line int, format string, values ...any) {
	f.Findings = append(f.Findings, Finding{object.File, line, severity, fmt.Sprintf(format, values...)})
}

// reportOnPolicy passes over a finding that a placeholder is to blame for.
func (f *Files) reportOnPolicy(severity Severity, object *manifest.Object, line int, format string, values ...any) {
	if f.inFolder[object.File] && blamesPlaceholder(object, line, fmt.Sprintf(format, values...)) {
		f.passedOver[object.File] = true
	} else {
		f.report(severity, object, line, format, values...)
	}
}

// Counted returns how many findings have the severity.
func (f *Files) Counted(severity Severity) (count int) {
	for _, finding := range f.Findings {
		if finding.Severity == severity {
			count++
		}
	}
	return count
}
