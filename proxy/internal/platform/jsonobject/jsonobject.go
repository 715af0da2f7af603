// Package jsonobject decodes JSON objects that users write, with errors that they can act on.
package jsonobject

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
)

// Decode decodes the single object in data into target. If isStrict, a member that
// target lacks is an error.
func Decode(data []byte, target any, isStrict bool) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if isStrict {
		decoder.DisallowUnknownFields()
	}
	err := decoder.Decode(target)
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case isMismatch && mismatch.Field == "": // The top-level value, or a json.Number, for which the decoder names no field.
		return fmt.Errorf("found a JSON %s, expected %s", mismatch.Value, describeType(mismatch.Type))
	case isMismatch:
		return fmt.Errorf("%q is a JSON %s, expected %s", mismatch.Field, mismatch.Value, describeType(mismatch.Type))
	case errors.Is(err, io.EOF):
		return errors.New("the input is empty, expected a JSON object")
	case err != nil:
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	case len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0:
		return fmt.Errorf("found more data after byte %d, expected one JSON object", decoder.InputOffset())
	}
	return nil
}

// describeType names the JSON values that decode into t.
func describeType(t reflect.Type) string {
	switch value := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return describeType(t.Elem())
	case value.CanInt(), value.CanUint():
		return "an integer, without quotes"
	case value.CanFloat(), t == reflect.TypeFor[json.Number]():
		return "a number, without quotes"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Slice:
		return "an array"
	}
	return "an object"
}
