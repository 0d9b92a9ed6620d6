package excerpt

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

var errMalformed = errors.New("the answer is not well-formed protobuf")

// Field is one entry of an encoded message. Its Bytes share the message's memory.
type Field struct {
	Number  protowire.Number
	Type    protowire.Type
	Integer uint64
	Bytes   []byte
}

// Walk hands over the fields of an encoded message. It stops at the first error.
func Walk(encoded []byte, take func(Field) error) error {
	for len(encoded) > 0 {
		var entry Field
		var length int
		if entry.Number, entry.Type, length = protowire.ConsumeTag(encoded); length < 0 {
			return errMalformed
		}
		switch encoded = encoded[length:]; entry.Type {
		case protowire.VarintType:
			entry.Integer, length = protowire.ConsumeVarint(encoded)
		case protowire.BytesType:
			entry.Bytes, length = protowire.ConsumeBytes(encoded)
		default:
			length = protowire.ConsumeFieldValue(entry.Number, entry.Type, encoded)
		}
		if length < 0 {
			return errMalformed
		} else if err := take(entry); err != nil {
			return err
		}
		encoded = encoded[length:]
	}
	return nil
}

// Find returns the field with that number, or the zero Field.
func Find(encoded []byte, number protowire.Number) (found Field, err error) {
	err = Walk(encoded, func(entry Field) error {
		if entry.Number == number {
			found = entry
		}
		return nil
	})
	return found, err
}
