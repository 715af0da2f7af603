package jsonobject

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDecode_NamesActualAndExpectedType(t *testing.T) {
	var target struct {
		Count  *int
		Port   json.Number
		IsOpen bool
		Names  []string
		Labels map[string]string
	}
	for input, expected := range map[string]string{
		`{"Count": 1.5}`: `"Count" is a JSON number 1.5, expected an integer, without quotes`,
		`{"Port": true}`: `found a JSON bool, expected a number, without quotes`,
		`{"IsOpen": 1}`:  `"IsOpen" is a JSON number, expected true or false`,
		`{"Names": "a"}`: `"Names" is a JSON string, expected an array`,
		`{"Labels": []}`: `"Labels" is a JSON array, expected an object`,
	} {
		assert.EqualError(t, Decode([]byte(input), &target, true), expected)
	}
}

func TestDecode_RejectsUnknownMembersOnlyIfStrict(t *testing.T) {
	assert.NoError(t, Decode([]byte(`{"later": 1}`), new(struct{}), false))
	assert.EqualError(t, Decode([]byte(`{"later": 1}`), new(struct{}), true), `unknown field "later"`)
}
