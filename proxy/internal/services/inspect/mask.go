package inspect

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/platform/redact"
)

// maskJSON decodes value, which is the member or property called name, and masks its
// secrets. Numbers keep their precision.
func maskJSON(name string, value gjson.Result) any { return maskDecoded(name, decodeJSON(value)) }

// decodeJSON returns nil for a value that is missing or nested too deeply.
func decodeJSON(value gjson.Result) (decoded any) {
	decoder := json.NewDecoder(strings.NewReader(value.Raw))
	decoder.UseNumber()
	if decoder.Decode(&decoded) != nil {
		return nil
	}
	return decoded
}

// maskDecoded masks the secrets in value, which is called name. It modifies maps and slices in place.
func maskDecoded(name string, value any) any {
	if value != nil && redact.IsSecretName(name) {
		return redact.Placeholder
	}
	switch value := value.(type) {
	case string:
		return redact.MaskText(value)
	case []any:
		for i := range value {
			value[i] = maskDecoded("", value[i])
		}
	case map[string]any:
		for member := range value {
			value[member] = maskDecoded(member, value[member])
		}
	}
	return value
}
