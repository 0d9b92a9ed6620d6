// Package template substitutes {{ }} in a policy's own text. That text is parsed once, and what is inserted is never
// scanned, so an object's contents cannot become an expression.
package template

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/kube-lapse/lapse/decide/internal/budget"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/jmes"
)

const maxNesting = 8

// part is literal text, or a {{ }} if path is set.
type part struct {
	text string
	path *Path
	// shallow marks {{- }}, whose result may hold braces.
	shallow bool
	// quotes holds the quotation marks that are open around a {{ }} within an expression.
	quotes string
}

// reference finds $(path), with the backslash that escapes it.
var reference = regexp.MustCompile(`\\?\$\(.[^ ]*\)`)

// parse splits a whole string into its parts.
func parse(b *budget.Budget, text string) ([]part, error) {
	if !b.Spend(2*len(text), 0) {
		return nil, b.Err()
	}
	var unescaped error
	text = reference.ReplaceAllStringFunc(text, func(found string) string {
		if found[0] != '\\' {
			unescaped = fmt.Errorf(`lapse does not support the reference %.64q: write {{ }}, or \$( for the text itself`, found)
		}
		return found[1:]
	})
	if unescaped != nil {
		return nil, unescaped
	}
	return (&parser{b, text}).parts(0)
}

type parser struct {
	budget *budget.Budget
	rest   string
}

func (p *parser) skip(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

// parts reads to the end of the text or, inside depth pairs of {{ }}, to the }} that closes the innermost.
func (p *parser) parts(depth int) (parts []part, err error) {
	var text strings.Builder
	flush := func() {
		if text.Len() > 0 {
			parts = append(parts, part{text: text.String()})
			text.Reset()
		}
	}
	for braces := 0; ; {
		switch {
		case p.rest == "" && depth > 0:
			return nil, errors.New(`a {{ is not closed: add }}, or write \{{ for the text itself`)
		case p.rest == "" || depth > 0 && braces == 0 && p.skip("}}"):
			flush()
			return parts, nil
		case p.skip(`\{{`):
			text.WriteString("{{")
		case p.skip("{{"):
			flush()
			inner, err := p.substitution(depth + 1)
			if err != nil {
				return nil, err
			}
			parts = append(parts, inner)
		default:
			switch p.rest[0] {
			case '{':
				braces++
			case '}':
				braces = max(0, braces-1)
			}
			if depth > 0 && braces > 1 { // Kyverno would take the whole for text
				return nil, errors.New("an expression has braces within braces: move the inner ones to a variable in context")
			}
			text.WriteByte(p.rest[0])
			p.rest = p.rest[1:]
		}
	}
}

func (p *parser) substitution(depth int) (inner part, err error) {
	if depth > maxNesting {
		return inner, fmt.Errorf("{{ }} are nested more than %d deep", maxNesting)
	}
	inner.shallow = p.skip("-")
	parts, err := p.parts(depth)
	if err == nil {
		inner.path, err = newPath(p.budget, parts)
	}
	return inner, err
}

// newPath compiles an expression. One that has {{ }} inside is compiled with stand-ins, to learn what it reads.
func newPath(b *budget.Budget, parts []part) (*Path, error) {
	path := &Path{parts: parts}
	var text strings.Builder
	var quotes string
	for i, each := range parts {
		if each.path == nil {
			text.WriteString(each.text)
			quotes = quotesAfter(quotes, each.text)
			continue
		}
		parts[i].quotes, path.nested = quotes, true
		path.Inner.Add(each.path.Reads, each.path.Inner)
		before := strings.TrimRightFunc(text.String(), unicode.IsSpace)
		if quotes == "`" || quotes == "" && strings.ContainsAny(before[max(0, len(before)-1):], "[:") {
			text.WriteString("0")
			continue
		}
		text.WriteString("x")
		if quotes == "" && !strings.HasSuffix(before, ".") {
			path.Reads.Everything, path.Reads.Body = true, true // what is inserted may name anything
		}
	}
	if path.nested { // it may name other fields than its stand-ins do
		path.Reads.Paths = [][]string{nil}
	}
	source := strings.TrimSpace(text.String())
	var err error
	if path.compiled, err = jmes.Compile(b, source); err != nil {
		return nil, fmt.Errorf("%.200q: %w", source, err)
	}
	path.Reads.Add(path.compiled.Reads)
	if path.nested { // the stand-ins name nothing
		path.Reads.Request = slices.DeleteFunc(path.Reads.Request, func(name string) bool { return name == "x" })
	}
	return path, nil
}

// quotesAfter returns the quotation marks that are open after the text. A JSON literal can hold a quoted string.
func quotesAfter(open, text string) string {
	for i := 0; i < len(text); i++ {
		switch mark := text[i : i+1]; {
		case mark == `\`:
			i++
		case strings.HasSuffix(open, mark):
			open = open[:len(open)-1]
		case open == "" && strings.ContainsAny(mark, "'\"`"), open == "`" && mark == `"`:
			open += mark
		}
	}
	return open
}
