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
}

// Read takes files, folders with all that is below them, and "-" for stdin.
func Read(paths []string, stdin io.Reader) *Files {
	f := &Files{}
	for _, path := range paths {
		if info, err := os.Stat(path); path == "-" {
			f.read("stdin", stdin, Error)
		} else if err == nil && info.IsDir() {
			f.readFolder(path)
		} else {
			f.readFile(path, Error)
		}
	}
	return f
}

func (f *Files) readFolder(folder string) {
	before := f.Count
	// Walking from within follows a link to the folder itself.
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		switch path := filepath.Join(folder, name); {
		case err != nil:
			f.fail(path, err, Error)
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			f.readFile(path, Warning) // a repository has other YAML too
		}
		return nil
	})
	if f.Count == before {
		f.fail(folder, errors.New("it has no file whose name ends in .yaml, .yml or .json"), Error)
	}
}

func (f *Files) readFile(path string, noObject Severity) {
	file, err := os.Open(path)
	if err != nil {
		f.fail(path, err, Error)
		return
	}
	defer func() { _ = file.Close() }()
	f.read(path, file, noObject)
}

func (f *Files) read(name string, from io.Reader, noObject Severity) {
	objects, err := manifest.Read(name, from)
	f.Count, f.Objects = f.Count+1, append(f.Objects, objects...)
	switch {
	case errors.Is(err, manifest.ErrNoObject):
		f.fail(name, err, noObject)
	case err != nil:
		f.fail(name, err, Error)
	case len(objects) == 0:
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

// Counted returns how many findings have the severity.
func (f *Files) Counted(severity Severity) (count int) {
	for _, finding := range f.Findings {
		if finding.Severity == severity {
			count++
		}
	}
	return count
}
