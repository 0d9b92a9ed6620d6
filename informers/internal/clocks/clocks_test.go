package clocks

import (
	"encoding/hex"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// stored is a table as the first release with clocks wrote it. Every later one must read it.
const stored = "fbe896d68d37b0ea0101c0c6d386072a51d3547c23a8debfea1b1d9283d848ea941a1ccae352"

func TestAStoredTableOpensWholeAndNoDamagedOneOpens(t *testing.T) {
	table := Table{Observed: time.UnixMilli(1893456000123), FreshFor: 30 * time.Second, Entries: []Entry{{IDOf("later"), 1893455999}, {IDOf("earlier"), 1893000000}}}
	table.Sort()
	encoded := table.Encode()
	assert.Equal(t, stored, hex.EncodeToString(encoded))
	decoded, err := Decode(encoded)
	require.NoError(t, err)
	assert.Equal(t, table, decoded)

	for i := range encoded {
		flipped := slices.Clone(encoded)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{flipped, encoded[:max(i, 1)]} {
			_, err := Decode(damaged)
			assert.Error(t, err, i)
		}
	}
}
