package api

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDecodeJSON_ExplainsInvalidBody(t *testing.T) {
	assert.NoError(t, decodeJSON([]byte(" {\"value\": 3}\r\n"), new(Push)))
	for body, message := range map[string]string{
		``:                "is empty",
		`3`:               "found a JSON number, expected an object",
		`{"instance": 3}`: `"instance" is a JSON number, expected a string`,
		`{"valeu": 3}`:    `unknown field "valeu"`,
		`{"value": 3}}`:   "more data after byte 12",
		`{"value": 3} {}`: "more data after byte 12",
	} {
		assert.ErrorContains(t, decodeJSON([]byte(body), new(Push)), message, body)
	}
	assert.ErrorContains(t, decodeJSON([]byte(`{"high": "3"}`), new(struct{ High float64 })), "expected a number, without quotes")
}
