package budget

import (
	"regexp"
	"strings"
)

// Read pays for one pass over texts of that length, which builds up to growth bytes for each of theirs.
func (b *Budget) Read(length, growth int) bool {
	return b.Spend(1+length/BytesPerStep, Product(length, growth))
}

// Search pays for finding one text in another. Text can be made so that the library's hash collides at every turn.
func (b *Budget) Search(text, sought string) bool {
	return b.Spend(1+len(text)/(4*BytesPerStep)+Product(len(text), len(sought))>>16, 0)
}

// Replace pays for replacing up to limit matches of a text, or all if that is negative.
func (b *Budget) Replace(text, old, fresh string, limit int) bool {
	count := b.count(text, old, limit)
	return b.Spend(count, len(text)+Product(count, len(fresh)))
}

// Split pays for cutting a text into up to limit parts, or all if that is negative.
func (b *Budget) Split(text, separator string, limit int) bool {
	count := b.count(text, separator, limit) + 1
	return b.Spend(count, Product(count, 3*ItemBytes))
}

// count pays for its own search, and for the two that the work itself makes.
func (b *Budget) count(text, sought string, limit int) int {
	for range 3 {
		if !b.Search(text, sought) {
			return 0
		}
	}
	if count := strings.Count(text, sought); limit < 0 || count < limit {
		return count
	}
	return limit
}

// Glob pays for matching a pattern with * and ?, which may start over at each byte of the text.
func (b *Budget) Glob(pattern, text string) bool {
	return b.Spend(1+(len(pattern)+len(text))/8+Product(len(pattern), len(text))/32, 0)
}

// quantityShape has the digits of a quantity and those of its exponent. A commit's short hash can look like one.
var quantityShape = regexp.MustCompile(`^[-+]?([\d.]*)(?:[eE][-+]?0*(\d+))?`)

// MaxQuantity is the length past which a text is not read as a quantity.
const MaxQuantity = 128

// QuantityDigits returns how many digits the text would have as a quantity, and how many its exponent. The library's
// time grows with the square of the first, and with the square of the exponent's value.
func QuantityDigits(text string) (digits, exponent int) {
	found := quantityShape.FindStringSubmatch(text[:min(len(text), 2*MaxQuantity)])
	if len(found[0]) > MaxQuantity {
		return len(found[0]), len(found[2])
	}
	return len(found[1]), len(found[2])
}
