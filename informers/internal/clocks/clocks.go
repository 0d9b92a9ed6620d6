// Package clocks is the format in which one process leaves the next a time for each of many objects.
//
// A table is a series of unsigned varints: the time up to which the cluster was watched, in Unix milliseconds; the
// milliseconds within which a leader writes it again; and 1 if no entry was left out. Each entry then has its Unix
// seconds, less those of the entry before, and its ID in 8 bytes. A CRC-32 ends it. Numbers of a fixed size are big-endian.
package clocks

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// ID stands for an object's UID.
type ID uint64

// IDOf is the same in every release.
func IDOf(uid types.UID) ID {
	digest := sha256.Sum256([]byte(uid))
	return ID(binary.BigEndian.Uint64(digest[:]))
}

// Entry is one object's time, in Unix seconds.
type Entry struct {
	ID ID
	At int64
}

// Table holds the times of one kind.
type Table struct {
	// Observed is the time up to which the writer had seen every change. It is zero in a table that says nothing.
	Observed time.Time
	// FreshFor is how long after that a leader writes the table again.
	FreshFor time.Duration
	// Partial is set if entries were left out for want of room.
	Partial bool
	Entries []Entry
}

// Seconds rounds up, so that no deadline comes early.
func Seconds(at time.Time) int64 { return at.Add(time.Second - 1).Unix() }

// Sort puts the entries in the order of time.
func (t *Table) Sort() {
	slices.SortFunc(t.Entries, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.ID, b.ID)) })
}

// Encode needs sorted entries. Each takes nine bytes, as a rule.
func (t *Table) Encode() []byte {
	var whole uint64
	if !t.Partial {
		whole = 1
	}
	var encoded []byte
	for _, number := range []uint64{uint64(t.Observed.UnixMilli()), uint64(t.FreshFor.Milliseconds()), whole} {
		encoded = binary.AppendUvarint(encoded, number)
	}
	var last int64
	for _, entry := range t.Entries {
		encoded, last = binary.BigEndian.AppendUint64(binary.AppendUvarint(encoded, uint64(entry.At-last)), uint64(entry.ID)), entry.At
	}
	return binary.BigEndian.AppendUint32(encoded, crc32.ChecksumIEEE(encoded))
}

var errDamaged = errors.New("the table is damaged")

// Decode returns the zero Table for no bytes.
func Decode(encoded []byte) (t Table, err error) {
	end := len(encoded) - crc32.Size
	if len(encoded) == 0 {
		return t, nil
	} else if end < 0 || binary.BigEndian.Uint32(encoded[end:]) != crc32.ChecksumIEEE(encoded[:end]) {
		return t, errDamaged
	}
	rest := bytes.NewReader(encoded[:end])
	number := func() int64 {
		value, failure := binary.ReadUvarint(rest)
		err = cmp.Or(err, failure)
		return int64(value)
	}
	t = Table{Observed: time.UnixMilli(number()), FreshFor: time.Duration(number()) * time.Millisecond, Partial: number() == 0}
	for entry := (Entry{}); err == nil && rest.Len() > 0; {
		entry.At += number()
		err = cmp.Or(err, binary.Read(rest, binary.BigEndian, (*uint64)(&entry.ID)))
		t.Entries = append(t.Entries, entry)
	}
	if err != nil {
		return Table{}, errDamaged
	}
	return t, nil
}
