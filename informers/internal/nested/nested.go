// Package nested edits maps of maps, and leaves no empty one behind.
package nested

// Put sets outer[a][b].
func Put[A, B comparable, V any](outer map[A]map[B]V, a A, b B, value V) {
	if outer[a] == nil {
		outer[a] = map[B]V{}
	}
	outer[a][b] = value
}

// Delete removes outer[a][b].
func Delete[A, B comparable, V any](outer map[A]map[B]V, a A, b B) {
	if delete(outer[a], b); len(outer[a]) == 0 {
		delete(outer, a)
	}
}
