package fuel_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/wasm/fuel"
)

func TestRewrite_MergedDataInitializesSameMemory(t *testing.T) {
	for name, addresses := range map[string][]int{
		"close and far": {0, 3, 20, 63, 64 + 2, 9000, 9010, 65533},
		"overlapping":   {10, 11, 30},
		"falling":       {20, 10, 30},
		"falling over":  {11, 10, 30},
	} {
		var text strings.Builder
		for i, at := range addresses {
			fmt.Fprintf(&text, `(data (i32.const %d) "a%dz")`, at, i)
		}
		plain, metered := instantiateBoth(t, assemble(t, "(module (memory 1)"+text.String()+")"))
		expected, _ := plain.Memory().Read(0, 1<<16)
		actual, _ := metered.Memory().Read(0, 1<<16)
		require.Equal(t, expected, actual, name)
	}
}

// Go's linker writes its segments in no order.
func TestExtractData_ReturnsMergedSortedSegments(t *testing.T) {
	original := assemble(t, `(module (memory 1) (data (i32.const 900) "far") (data (i32.const 4) "b") (data (i32.const 1) "a"))`)
	metered, err := fuel.Rewrite(t.Context(), original, fuel.Limits{})
	require.NoError(t, err)
	rest, data := fuel.ExtractData(metered, 1)
	require.Equal(t, []fuel.Segment{{Offset: 1, Bytes: []byte("a\x00\x00b")}, {Offset: 900, Bytes: []byte("far")}}, data)
	require.NotContains(t, string(rest), "far")
}
