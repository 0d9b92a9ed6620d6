package budget

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// Pattern is a regular expression with its costs. It is safe for concurrent use.
type Pattern struct {
	*regexp.Regexp
	// Compiling is the steps that compiling it took.
	Compiling int
	// width is how much a search may do for each byte of its text, in instructions.
	width int
	// local is set if a search reads no further past its match than the pattern is long.
	local bool
}

const instructionsPerStep = 8

// Regexp compiles a pattern, once for each Budget.
func (b *Budget) Regexp(text string) (*Pattern, error) {
	if !b.Read(len(text), 0) {
		return nil, b.err
	} else if known := b.patterns[text]; known != nil {
		return known, nil
	}
	// A few characters can name a class of thousands, and the parser folds the case of a range letter by letter.
	before, classes, folded := b.steps, strings.Count(text, `\p`)+strings.Count(text, `\P`), 0
	if foldsCase.MatchString(text) && (strings.Contains(text, `\x`) || strings.ContainsFunc(text, func(r rune) bool { return r > '~' })) {
		folded = strings.Count(text, "-")
	}
	if !b.Spend(20*len(text)+10_000*classes+100_000*folded, 512*len(text)+classes<<17) {
		return nil, b.err
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	// Each instruction of a pattern that is anchored may get a copy of the largest class.
	size := instructions(tree)
	if !b.Spend(Product(size, 10), 2048+Product(size, 512+64*tree.MaxCap())+Product(min(size, 1000), classes<<13)) {
		return nil, b.err
	}
	compiled, err := regexp.Compile(text)
	if err != nil {
		return nil, err
	}
	if b.patterns == nil {
		b.patterns = map[string]*Pattern{}
	}
	b.patterns[text] = &Pattern{Regexp: compiled, Compiling: b.steps - before, width: Product(size, 1+tree.MaxCap()/16), local: isLocal(tree, true)}
	return b.patterns[text], nil
}

var foldsCase = regexp.MustCompile(`\(\?[a-zA-Z]*i`)

func instructions(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, inner := range tree.Sub {
		size += instructions(inner)
	}
	if tree.Op == syntax.OpRepeat {
		return Product(size-1, max(tree.Min+1, tree.Max)) + max(1, 1+tree.Max-tree.Min)
	}
	return size
}

// isLocal reports whether only one character is repeated without end, and only at the end of the pattern.
func isLocal(tree *syntax.Regexp, atEnd bool) bool {
	if tree.Op == syntax.OpStar || tree.Op == syntax.OpPlus || tree.Op == syntax.OpRepeat && tree.Max < 0 {
		return atEnd && instructions(tree.Sub[0]) == 1
	}
	for i, inner := range tree.Sub {
		if !isLocal(inner, atEnd && tree.Op != syntax.OpRepeat && (tree.Op != syntax.OpConcat || i == len(tree.Sub)-1)) {
			return false
		}
	}
	return true
}

// Match pays for that many searches in a row, each from the end of the last.
func (b *Budget) Match(p *Pattern, text string, searches int) bool {
	read := Product(searches, len(text))
	if p.local {
		read = min(read, len(text)+Product(searches, p.width))
	}
	return b.Spend(Product(searches, 2+min(len(text)/64, 20))+Product(p.width+4, read)/instructionsPerStep, 0)
}

// MatchAll pays for finding every match, and for replacing each with a text in which $ and \ may stand for a group.
//
// The search for one match may read the whole rest of the text, so it first counts them, a few more at a time.
func (b *Budget) MatchAll(p *Pattern, text, replacement string) bool {
	for limit := 2; b.Match(p, text, limit) && b.Spend(0, Product(limit, 2*ItemBytes)); limit *= 4 {
		if count := len(p.FindAllStringIndex(text, limit)); count < limit {
			groups := strings.Count(replacement, "$") + strings.Count(replacement, `\`)
			built := Product(1+groups, len(text)) + Product(count, 2*len(replacement)+ItemBytes*(2+p.NumSubexp()))
			return b.Match(p, text, count+1) && b.Spend(Product(count, len(replacement))/4, Product(built, 3))
		}
	}
	return false
}
