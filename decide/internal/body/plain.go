package body

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"

	kjson "sigs.k8s.io/json"
)

// ErrUnknownField marks the error for a field that the type does not have.
var ErrUnknownField = errors.New("unknown field")

// embedded finds the names of Go types in a field's path. Those of fields that people write have neither form.
var embedded = regexp.MustCompile(`(^|\.)([A-Z]\w*|\w+Spec)\b`)

// Decode fills a typed value from parsed JSON. Its errors are in the words of people who write YAML. A field that is
// unknown is reported last, and leaves the value filled.
func Decode[T any](content any, into *T) error {
	encoded, err := json.Marshal(content)
	if err != nil {
		return err
	}
	unknown, err := kjson.UnmarshalStrict(encoded, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := strings.TrimPrefix(embedded.ReplaceAllString(mismatch.Field, ""), ".")
		if field == "" {
			field = "it"
		}
		return fmt.Errorf("%s has %s where %s belongs", field, written(mismatch.Value), expected(mismatch.Type))
	} else if bad, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("%.100q is no time that Kubernetes reads: write it with T and a zone, as in 2030-01-02T03:04:05Z", bad.Value)
	} else if err == nil && len(unknown) > 0 {
		return fmt.Errorf("%w%s", ErrUnknownField, strings.TrimPrefix(unknown[0].Error(), ErrUnknownField.Error()))
	}
	return err
}

func written(value string) string {
	if number, ok := strings.CutPrefix(value, "number "); ok {
		return number
	}
	return map[string]string{"array": "a list", "object": "a mapping", "string": "text", "number": "a number", "bool": "true or false"}[value]
}

func expected(wanted reflect.Type) string {
	switch wanted.Kind() {
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "a mapping of keys to values"
	case reflect.String:
		return "text, in quotes,"
	case reflect.Bool:
		return "true or false, without quotes,"
	default:
		return fmt.Sprintf("a whole number of up to %d bits, without quotes,", wanted.Size()*8)
	}
}
