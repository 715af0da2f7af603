package proxywasm

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// encodeProperties returns the encoded value of each path in the gate's properties, at every level of nesting.
func encodeProperties(table map[string]any) map[string][]byte {
	values := map[string][]byte{}
	for key, value := range table {
		addProperty(values, key, value)
	}
	return values
}

// addProperty stores value at path, and each of its elements below path, encoded as by Envoy's serializeValue.
func addProperty(values map[string][]byte, path string, value any) (encoded []byte) {
	var pairs httpmsg.Headers
	switch value := value.(type) {
	case int64:
		encoded = encodeNumber(value)
	case float64:
		encoded = encodeNumber(math.Float64bits(value))
	case bool:
		encoded = []byte{byte(boolToInt(value))}
	case time.Time:
		encoded = encodeNumber(value.UnixNano())
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			pairs.Add([]byte(key), addProperty(values, path+"."+key, value[key]))
		}
		encoded = appendPairsVerbatim(nil, pairs)
	case []any:
		encoded = addListProperty(values, path, value)
	case []map[string]any:
		encoded = addListProperty(values, path, value)
	default:
		encoded = fmt.Append(nil, value)
	}
	values[path] = encoded
	return encoded
}

// addListProperty is addProperty for a list, which is encoded as a map with the elements as keys.
func addListProperty[T any](values map[string][]byte, path string, list []T) []byte {
	var pairs httpmsg.Headers
	for i, element := range list {
		pairs.Add(addProperty(values, fmt.Sprint(path, ".", i), element), nil)
	}
	return appendPairsVerbatim(nil, pairs)
}
