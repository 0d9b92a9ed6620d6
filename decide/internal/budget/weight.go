package budget

import (
	"bytes"
	"math/bits"
)

// What Go takes for the parts of a JSON value, with room to grow.
const (
	ItemBytes  = 32  // one entry of a list
	EntryBytes = 96  // one entry of a map
	MapBytes   = 336 // a map with up to eight entries

	comparedPerStep = 256
)

// Weight is the size of a value, with a part that it has twice counted twice.
type Weight struct{ Values, Maps, Text int }

// Plus returns the sum.
func (w Weight) Plus(other Weight) Weight {
	return Weight{w.Values + other.Values, w.Maps + other.Maps, w.Text + other.Text}
}

// Comparing returns the most steps that it takes to compare the value with any other.
func (w Weight) Comparing() int { return w.Values + w.Text/comparedPerStep }

// Structure returns the bytes of a copy that shares the value's text.
func (w Weight) Structure() int { return w.Values*ItemBytes + w.Maps*MapBytes }

// InMemory returns about how many bytes the value takes once it is built.
func (w Weight) InMemory() int { return w.Values*ItemBytes/2 + w.Maps*MapBytes + w.Text }

// Weigh measures a JSON value, for a step a part.
func (b *Budget) Weigh(content any) (w Weight) {
	b.weigh(content, &w)
	return w
}

func (b *Budget) weigh(content any, w *Weight) {
	w.Values++
	switch content := content.(type) {
	case string:
		w.Text += len(content)
	case []any:
		if b.Spend(1+len(content), 0) {
			for _, item := range content {
				b.weigh(item, w)
			}
		}
	case map[string]any:
		if w.Maps++; b.Spend(1+len(content), 0) {
			for key, member := range content {
				w.Values, w.Text = w.Values+1, w.Text+len(key)
				b.weigh(member, w)
			}
		}
	}
}

// Encode pays for writing a value as JSON or the like, in which one byte of text can become six.
func (b *Budget) Encode(w Weight) bool {
	return b.Spend(8*w.Values+w.Text/BytesPerStep, 3*w.Structure()+12*w.Text)
}

// Sort pays for sorting the entries of a list.
func (b *Budget) Sort(list Weight) bool {
	return b.Spend(Product(list.Comparing(), 2*bits.Len(uint(list.Values))), 2*list.Structure())
}

// OfJSON returns the weight that a text will have once it is decoded. Text that is no JSON gives a number too.
func OfJSON(encoded []byte) Weight {
	w := Weight{Values: 1}
	for i := 0; i < len(encoded); i++ {
		switch encoded[i] {
		case '"':
			start := i
			for i++; i < len(encoded) && encoded[i] != '"'; i++ {
				if encoded[i] == '\\' {
					i++
				}
			}
			w.Text += i - start - 1
		case ',', ':':
			w.Values++
		case '[', '{':
			// An empty one takes about as much as one more entry would.
			w.Values++
			if encoded[i] == '{' && !bytes.HasPrefix(encoded[i+1:], []byte("}")) {
				w.Maps++
			}
		}
	}
	return w
}

// DecodeJSON pays for decoding the text.
func (b *Budget) DecodeJSON(text string) bool {
	if !b.Spend(len(text)/4, len(text)) {
		return false
	}
	w := OfJSON([]byte(text))
	return b.Spend(3*w.Values, 3*w.Structure()+3*w.Text)
}
