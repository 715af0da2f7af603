package source

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestSumJSONValue_SumsArrayWithoutMaterializingIt(t *testing.T) {
	list := gjson.Parse("[" + strings.Repeat("1, ", 10_000) + `"2"]`)
	sum, err := SumJSONValue(list)
	require.NoError(t, err)
	assert.Equal(t, 10_002.0, sum)
	assert.Less(t, testing.AllocsPerRun(1, func() { _, _ = SumJSONValue(list) }), 10.0)

	for text, expected := range map[string]string{"[]": "an empty list", "[ ]": "an empty list", "[1, [2]]": "a list of lists", "[1, null]": "null"} {
		_, err := SumJSONValue(gjson.Parse(text))
		assert.EqualError(t, err, "found "+expected)
	}
}
