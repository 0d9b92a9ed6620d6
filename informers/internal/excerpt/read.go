package excerpt

import (
	"encoding/base64"
	"errors"
	"reflect"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// ErrUnsure is the error of an object that must be read as JSON: above all, one with a field from a newer server in a
// part that is wanted.
var ErrUnsure = errors.New("protobuf does not tell what the object's JSON would have")

// Read returns the parts of an encoded object, with its apiVersion and kind. They share no memory with it.
func (p *Plan) Read(encoded []byte) (map[string]any, error) {
	content := map[string]any{"apiVersion": p.apiVersion, "kind": p.kind}
	return content, p.root.readInto(content, encoded)
}

func (m *message) readInto(content map[string]any, encoded []byte) error {
	seen := make([]*field, 0, 16)
	err := Walk(encoded, func(entry Field) error {
		f, known := m.known[entry.Number]
		if !known && m.strict {
			return ErrUnsure
		} else if f == nil {
			return nil
		}
		if !slices.Contains(seen, f) {
			seen = append(seen, f)
		} else if f.shape == single {
			return ErrUnsure
		}
		return f.readInto(content, entry)
	})
	// JSON could have null, an empty list or nothing for such a field.
	if err == nil && slices.ContainsFunc(m.read, func(f *field) bool { return !f.omitsAbsent && !slices.Contains(seen, f) }) {
		return ErrUnsure
	}
	return err
}

func (f *field) readInto(content map[string]any, entry Field) error {
	if f.name == "" {
		return f.value.message.readInto(content, entry.Bytes)
	} else if f.shape == dictionary {
		return f.readEntry(content, entry)
	}
	read, err := f.value.read(entry)
	switch {
	case err != nil:
		return err
	case read == nil && f.mayOmitNull:
		return ErrUnsure
	case f.shape == list:
		items, _ := content[f.name].([]any)
		content[f.name] = append(items, read)
	case !f.omitsZero || entry.Integer != 0 || len(entry.Bytes) > 0:
		content[f.name] = read
	}
	return nil
}

func (f *field) readEntry(content map[string]any, entry Field) error {
	const keyField, valueField = 1, 2
	entries, exists := content[f.name].(map[string]any)
	if !exists {
		entries = map[string]any{}
		content[f.name] = entries
	}
	key, keyErr := Find(entry.Bytes, keyField)
	held, valueErr := Find(entry.Bytes, valueField)
	if err := errors.Join(keyErr, valueErr); err != nil {
		return err
	} else if !utf8.Valid(key.Bytes) {
		return ErrUnsure
	}
	reader, wanted := f.keys[string(key.Bytes)]
	if f.keys == nil {
		reader = f.value
	} else if !wanted {
		return nil
	}
	read, err := reader.read(held)
	entries[string(key.Bytes)] = read
	return err
}

func (v value) read(entry Field) (any, error) {
	isNumber := v.scalar == reflect.Bool || v.scalar == reflect.Int32 || v.scalar == reflect.Int64
	switch {
	case entry.Number == 0, isNumber && entry.Type != protowire.VarintType, !isNumber && entry.Type != protowire.BytesType:
		return nil, ErrUnsure
	case v.scalar == reflect.Bool:
		return entry.Integer != 0, nil
	case isNumber:
		return int64(entry.Integer), nil
	case v.scalar == reflect.Slice:
		return base64.StdEncoding.EncodeToString(entry.Bytes), nil
	case v.scalar == reflect.String && !utf8.Valid(entry.Bytes):
		return nil, ErrUnsure
	case v.scalar == reflect.String:
		return string(entry.Bytes), nil
	case v.quantity: // both have its text, and to parse that can take very long
		text, err := Find(entry.Bytes, 1)
		return string(text.Bytes), err
	case v.message != nil:
		content := map[string]any{}
		return content, v.message.readInto(content, entry.Bytes)
	default:
		return v.readCustom(entry.Bytes)
	}
}

func (v value) readCustom(encoded []byte) (content any, err error) {
	held, _ := reflect.New(v.custom).Interface().(selfCoding) // the plan has checked
	if err := held.Unmarshal(encoded); err != nil {
		return nil, ErrUnsure
	}
	if direct, ok := held.(interface{ ToUnstructured() any }); ok {
		return direct.ToUnstructured(), nil
	}
	text, err := held.MarshalJSON()
	if err != nil || utiljson.Unmarshal(text, &content) != nil {
		return nil, ErrUnsure
	}
	return content, nil
}
