package manifest

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Line returns that of the field, or of the nearest above it that the object has. An index is written as a number.
func (o *Object) Line(path ...string) int {
	_, line := find(o.node, path...)
	return o.offset + line
}

// find follows the path as far as it leads, and returns the value there with the line of its key.
func find(node *yaml.Node, path ...string) (*yaml.Node, int) {
	line := node.Line
	for _, step := range path {
		key, value := child(node, step)
		if key == nil {
			break
		}
		node, line = value, key.Line
	}
	return node, line
}

func child(node *yaml.Node, step string) (key, value *yaml.Node) {
	if node.Alias != nil {
		node = node.Alias
	}
	if index, err := strconv.Atoi(step); err == nil && node.Kind == yaml.SequenceNode && index < len(node.Content) {
		return node.Content[index], node.Content[index]
	}
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == step {
			return node.Content[i], node.Content[i+1]
		}
	}
	return nil, nil
}

// Holds reports whether a key or a value that begins on the line has a match.
func (o *Object) Holds(line int, pattern *regexp.Regexp) bool {
	return holds(o.node, line-o.offset, pattern)
}

func holds(node *yaml.Node, line int, pattern *regexp.Regexp) bool {
	return node.Line == line && pattern.MatchString(node.Value) || slices.ContainsFunc(node.Content, func(each *yaml.Node) bool { return holds(each, line, pattern) })
}

var (
	fieldPath  = regexp.MustCompile(`[A-Za-z][\w-]*(\[\d+\]|\.[A-Za-z][\w-]*)*`)
	quotedText = regexp.MustCompile(`"([^"]+)"`)
)

// LineAbout returns the line that a message about the given field is most likely to mean: that of the field which it
// names, and within that of the value which it quotes.
func (o *Object) LineAbout(message string, field ...string) int {
	root, line := find(o.node, field...)
	node := root
	for _, word := range fieldPath.FindAllString(message, -1) {
		path := strings.FieldsFunc(word, func(r rune) bool { return strings.ContainsRune(".[]", r) })
		if len(path) > 1 && path[0] == field[len(field)-1] {
			path = path[1:]
		}
		if found, at := find(root, path...); found != root && node == root {
			node, line = found, at
		}
	}
	for _, quoted := range quotedText.FindAllStringSubmatch(message, -1) {
		if found := findText(node, quoted[1]); found != nil {
			return o.offset + found.Line
		}
	}
	return o.offset + line
}

func findText(node *yaml.Node, text string) *yaml.Node {
	if node.Kind == yaml.ScalarNode && strings.EqualFold(node.Value, text) {
		return node
	}
	for _, each := range node.Content {
		if found := findText(each, text); found != nil {
			return found
		}
	}
	return nil
}
