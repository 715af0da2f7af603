package host

import (
	"crypto/sha256"
	"fmt"
	"math"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
)

func TestSettingsDigest_HashesCanonicalTOML(t *testing.T) {
	settings := config.Plugin{
		Wasm: "/p.wasm", Gauges: []string{"b", "a"}, OnError: "shed", MaxBody: 1024, Stack: 16 << 20,
		Config: map[string]any{"low": math.NaN(), "high": int64(5), "nested": map[string]any{"a": 0.5}},
	}
	const canonical = `bundled = ""
config_text = ""
fuel = 0
gauges = ["b", "a"]
max_body = 1024
memory = 67108864
on_error = "shed"
pool = 0
root_id = ""
sha256 = ""
shared = 0
wasm = "/p.wasm"

[config]
  high = 5
  low = nan
  [config.nested]
    a = 0.5
`
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte(canonical))), computeSettingsDigest(settings))
}

func TestSettingsDigest_DependsOnEveryField(t *testing.T) {
	samples := map[reflect.Kind]any{
		reflect.String: "x", reflect.Int64: int64(1), reflect.Slice: []string{"x"}, reflect.Map: map[string]any{"x": true},
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[config.Plugin]()) {
		if field.Anonymous {
			continue
		}
		require.Contains(t, samples, field.Type.Kind(), field.Name)
		var settings config.Plugin
		sample := reflect.ValueOf(samples[field.Type.Kind()]).Convert(field.Type)
		reflect.ValueOf(&settings).Elem().FieldByIndex(field.Index).Set(sample)
		assert.NotEqual(t, computeSettingsDigest(config.Plugin{}), computeSettingsDigest(settings), field.Name)
	}
}
