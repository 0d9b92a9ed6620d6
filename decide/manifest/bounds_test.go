package manifest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

func TestEachDocumentHasItsOwnValuesWhateverEndsItsLines(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		text := strings.ReplaceAll("# first\n\nkind: A\nnote: \"a\u2028b\u0085c\"\n---\n---\n# third\nkind: B\non: yes\n...\n--- {kind: C}\n", "\n", end)
		objects, err := Read("file", strings.NewReader(text))
		require.NoError(t, err)
		require.Len(t, objects, 3)
		assert.Equal(t, "A", objects[0].GetKind())
		assert.Equal(t, map[string]any{"kind": "B", "true": true}, objects[1].Object)
		assert.Equal(t, "C", objects[2].GetKind())
	}
}

func TestTheParserIsStoppedBeforeItHasMadeTooManyValues(t *testing.T) {
	for _, unit := range []string{"1,", "- 1\n", "a: 1\n", "? a\n", "{a},"} {
		text := strings.NewReader(strings.Repeat(unit, 3*maxValues))
		source, buffer := &counted{text: text}, make([]byte, 4096)
		var err error
		for err == nil {
			_, err = source.Read(buffer)
		}
		require.ErrorIs(t, err, errValues, unit)
		assert.Greater(t, text.Len(), len(unit)*maxValues*3/2, unit)
	}
}

func TestTextCountsAsItWouldBeWrittenOut(t *testing.T) {
	for text, want := range map[string]error{
		"a: &a " + strings.Repeat("a", 100_000) + "\nb: [" + strings.Repeat("*a,", 20_000) + "]": errText,
		"a: &a " + strings.Repeat("<", 100_000) + "\nb: [" + strings.Repeat("*a,", 100) + "]":    errText,
		"# tags\r%TAG !e! tag:a\r---\ra: !e!x a":                                                 budget.ErrTagDirective,
	} {
		_, err := Read("file", strings.NewReader(text))
		require.ErrorIs(t, err, want)
	}
}
