// Package manifest reads files of Kubernetes objects as people save them, and knows the line of each field.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide/internal/body"
	"github.com/kube-lapse/lapse/decide/internal/budget"
)

const (
	maxBytes = 16 << 20
	// maxValues and maxText count each use of an alias anew.
	maxValues = 1_000_000
	maxText   = 2 * maxBytes
	// maxCounted bounds the values before they are parsed. That count can be too high, so it has some room.
	maxCounted = maxValues * 5 / 4
	// documentValues is what a document counts for by itself.
	documentValues = 10
)

// ErrTooLarge is that of a file past the limit.
var ErrTooLarge = fmt.Errorf("it is larger than %d MiB: split it", maxBytes>>20)

var (
	errNoObject = errors.New("this is no Kubernetes object: it should have apiVersion, kind and metadata")
	errValues   = fmt.Errorf("it has more than %d values, with its aliases written out: split it", maxValues)
	errText     = fmt.Errorf("it has more than %d MiB of text, with its aliases written out: split it", maxText>>20)
)

// Object is one object of a file, with its values as kubectl reads them.
type Object struct {
	unstructured.Unstructured
	File string

	node   *yaml.Node
	offset int // the lines before its document
}

// Error is a mistake at a place in a file. Line is 0 if it concerns all of it.
type Error struct {
	File string
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Metadata returns the object's, or says why Kubernetes would refuse it.
func (o *Object) Metadata() (*metav1.ObjectMeta, error) {
	meta := &metav1.ObjectMeta{}
	return meta, body.Decode(o.Object["metadata"], meta)
}

// Read is Parse for the Text of a file.
func Read(name string, from io.Reader) ([]*Object, error) {
	text, err := Text(from)
	if err != nil {
		return nil, &Error{File: name, Err: err}
	}
	return Parse(name, text)
}

// Text returns a file as UTF-8. Of one that is too large it returns the start, and ErrTooLarge.
func Text(from io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(from, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err == nil && len(text) > maxBytes {
		err = ErrTooLarge
	}
	return text, err
}

// Parse returns the objects of a file of YAML or JSON, with those of a List in its place. Its errors are of type *Error.
func Parse(name string, text []byte) (_ []*Object, err error) {
	r := &reader{file: name}
	if documents := splitJSON(text); documents != nil {
		err = r.readJSON(text, documents)
	} else {
		err = r.readYAML(text)
	}
	return r.objects, err
}

type reader struct {
	file         string
	offset       int
	values, text int
	objects      []*Object
}

func (r *reader) fail(line int, err error) error {
	return &Error{File: r.file, Line: r.offset + line, Err: err}
}

var syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

func (r *reader) failToParse(err error) error {
	parts := syntaxError.FindStringSubmatch(err.Error())
	if parts == nil {
		return r.fail(0, err)
	}
	line, _ := strconv.Atoi(parts[1]) // the parser leaves out line 1
	advice := map[string]string{
		"found character that cannot start any token":    ": indent with spaces, not tabs, and quote a value that begins with a symbol",
		"mapping values are not allowed in this context": ": check the indentation, that a plain space follows each key's colon, and that a value with a colon is quoted",
	}
	return r.fail(line, fmt.Errorf("it is not valid YAML or JSON: %s%s", parts[2], advice[parts[2]]))
}

// counted hands the parser its text, and ends that before the parser can have made too many values of it.
type counted struct {
	budget.YAMLCounter
	text io.Reader
}

func (c *counted) Read(into []byte) (int, error) {
	n, err := io.TeeReader(c.text, &c.YAMLCounter).Read(into)
	if c.Values > maxCounted {
		return 0, errValues
	}
	return n, err
}

// parseYAML returns the documents that are not empty, up to the first mistake.
func (r *reader) parseYAML(text []byte) (documents []*yaml.Node, err error) {
	if budget.HasTagDirective(text) {
		return nil, r.fail(0, budget.ErrTagDirective)
	}
	source := &counted{text: bytes.NewReader(text)}
	for decoder := yaml.NewDecoder(source); ; source.Values = r.values {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case source.Values > maxCounted:
			return nil, r.fail(0, errValues)
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return documents, r.failToParse(err)
		}
		r.values += documentValues
		if err := r.measure(document.Content[0], 0); errors.Is(err, errValues) || errors.Is(err, errText) {
			return nil, err
		} else if err != nil {
			return documents, err
		}
		if document.Content[0].ShortTag() != "!!null" {
			documents = append(documents, &document)
		}
	}
}

// lineBreak is what the parser counts as one.
var lineBreak = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)

func (r *reader) readYAML(text []byte) error {
	documents, mistake := r.parseYAML(text)
	line := 1
	for _, document := range documents {
		for ; line < document.Line; line++ {
			text = text[lineBreak.FindIndex(text)[1]:]
		}
		// kubectl's parser gives the values, as it follows an older YAML in which yes is true. It reads one document.
		encoded, err := kubeyaml.YAMLToJSON(text)
		if err != nil {
			return r.fail(document.Content[0].Line, err)
		}
		if err := r.addDocument(document.Content[0], encoded); err != nil {
			return err
		}
	}
	return mistake
}

// splitJSON returns where each value ends, or nil unless the text is nothing but JSON.
func splitJSON(text []byte) (ends []int) {
	for values := json.NewDecoder(bytes.NewReader(text)); len(ends) <= maxValues/documentValues; ends = append(ends, int(values.InputOffset())) {
		if err := values.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
			return ends
		} else if err != nil {
			return nil
		}
	}
	return ends // too many, as reading them will show
}

// notYAML is what JSON allows and YAML does not: some escapes, and tabs at the start of a line.
var notYAML = regexp.MustCompile(`\\.|\t`)

func (r *reader) readJSON(text []byte, ends []int) error {
	start := 0
	for _, end := range ends {
		if r.values += documentValues; r.values+budget.OfJSON(text[start:end]).Values > maxCounted {
			return r.fail(0, errValues)
		}
		var document yaml.Node // for the lines alone
		if err := yaml.Unmarshal(notYAML.ReplaceAll(text[start:end], []byte(" ")), &document); err != nil {
			return r.failToParse(err)
		}
		if err := r.measure(document.Content[0], 0); err != nil {
			return err
		}
		if err := r.addDocument(document.Content[0], text[start:end]); err != nil {
			return err
		}
		r.offset, start = r.offset+bytes.Count(text[start:end], []byte("\n")), end
	}
	return nil
}

// measure holds a node to the limits, and refuses a key that is given twice.
func (r *reader) measure(node *yaml.Node, depth int) error {
	r.values, r.text = r.values+1, r.text+lengthAsJSON(node.Value)
	switch {
	case depth > budget.MaxYAMLDepth:
		return r.fail(node.Line, fmt.Errorf("it is nested more than %d deep", budget.MaxYAMLDepth))
	case r.values > maxValues:
		return r.fail(node.Line, errValues)
	case r.text > maxText:
		return r.fail(node.Line, errText)
	case node.Alias != nil:
		return r.measure(node.Alias, depth+1)
	}
	seen := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Value != "<<" {
			if line, twice := seen[child.Value]; twice {
				return r.fail(child.Line, fmt.Errorf("%.100q is given on line %d too: remove one, or put --- between two objects", child.Value, r.offset+line))
			}
			seen[child.Value] = child.Line
		}
		if err := r.measure(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func lengthAsJSON(text string) int {
	length := len(text)
	for _, r := range text {
		if r < ' ' && r != '\n' || r == '<' || r == '>' || r == '&' {
			length += len(`\u0000`) - 1
		}
	}
	return length
}

func (r *reader) addDocument(root *yaml.Node, encoded []byte) error {
	var content any
	if err := utiljson.Unmarshal(encoded, &content); err != nil {
		return r.fail(root.Line, err)
	}
	return r.add(root, content)
}

func (r *reader) add(node *yaml.Node, content any) error {
	fields, isMapping := content.(map[string]any)
	object := &Object{Unstructured: unstructured.Unstructured{Object: fields}, File: r.file, node: node, offset: r.offset}
	items, hasItems := fields["items"].([]any)
	switch {
	case content == nil:
	case !isMapping:
		return r.fail(node.Line, errNoObject)
	case strings.HasSuffix(object.GetKind(), "List") && (hasItems || object.GetName() == ""):
		for i, item := range items {
			member, _ := find(node, "items", strconv.Itoa(i))
			if err := r.add(member, item); err != nil {
				return err
			}
		}
	default:
		r.objects = append(r.objects, object)
	}
	return nil
}
