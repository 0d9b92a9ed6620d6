package budget

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

const (
	// MaxYAMLDepth is how deep YAML may be nested. An alias counts as a level, so one that holds itself ends here.
	MaxYAMLDepth = 100

	yamlValueSteps, yamlValueBytes = 40, 800
)

// YAMLCounter bounds the number of values in YAML that is written to it, without parsing it. The parser makes a large
// node of each, and has no limit of its own. Every value needs one of a few marks, so it counts those, in text too.
type YAMLCounter struct {
	Values int
	last   byte
}

func (c *YAMLCounter) Write(text []byte) (int, error) {
	for _, next := range text {
		switch next {
		case ',', '?', '{':
			c.Values += 2
		case ':', '[':
			c.Values++
		}
		if (c.last == '-' || c.last == ':') && (next <= ' ' || next > '~') {
			c.Values++
		}
		c.last = next
	}
	return len(text), nil
}

// ErrTagDirective is that of YAML with one. The parser copies its prefix into each value that names it.
var ErrTagDirective = errors.New("lapse does not read YAML with a %TAG directive: remove it")

var tagDirective = regexp.MustCompile(`(^|[\r\n\x{85}\x{2028}\x{2029}])\x{feff}*%TAG`)

// HasTagDirective reports whether the YAML may have one.
func HasTagDirective(text []byte) bool {
	return bytes.Contains(text, []byte("%TAG")) && tagDirective.Match(text)
}

// DecodeYAML reads the first document of a text as kubectl does.
func (b *Budget) DecodeYAML(text string) (content any, err error) {
	if !b.Spend(2*len(text), 24*len(text)) {
		return nil, b.err
	}
	counter, encoded := YAMLCounter{Values: 10}, []byte(text)
	// The parser would read UTF-16 too, which hides its marks.
	if !utf8.Valid(encoded) {
		return nil, errors.New("it is not UTF-8")
	} else if HasTagDirective(encoded) {
		return nil, ErrTagDirective
	}
	_, _ = counter.Write(encoded) // it cannot fail
	if !b.Spend(Product(counter.Values, yamlValueSteps), Product(counter.Values, yamlValueBytes)) {
		return nil, b.err
	}
	if strings.Contains(text, "*") {
		var document yaml.Node
		if err := yaml.Unmarshal(encoded, &document); err != nil {
			return nil, err
		} else if err := b.expand(&document, false, 0); err != nil {
			return nil, err
		}
	}
	err = kubeyaml.Unmarshal(encoded, &content)
	return content, err
}

// expand pays for what the aliases stand for.
func (b *Budget) expand(node *yaml.Node, aliased bool, depth int) error {
	switch {
	case depth > MaxYAMLDepth:
		return errors.New("it is nested too deep")
	case aliased && !b.Spend(yamlValueSteps+len(node.Value)/2, yamlValueBytes+24*len(node.Value)):
		return b.err
	case node.Alias != nil:
		return b.expand(node.Alias, true, depth+1)
	}
	for _, child := range node.Content {
		if err := b.expand(child, aliased, depth+1); err != nil {
			return err
		}
	}
	return nil
}
