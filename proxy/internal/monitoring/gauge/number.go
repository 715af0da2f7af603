package gauge

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// ParseNumber parses a finite number or a boolean, such as 12, 8.0e+10 or true, ignoring surrounding space.
func ParseNumber(text string) (float64, error) {
	text = strings.TrimSpace(text)
	switch {
	case strings.EqualFold(text, "true"):
		return 1, nil
	case strings.EqualFold(text, "false"):
		return 0, nil
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || !IsFinite(value) {
		return 0, fmt.Errorf("found %.40q, which is not a finite number", strings.Clone(text))
	}
	return value, nil
}

// IsFinite reports whether value is neither NaN nor infinite.
func IsFinite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

// ParseJSONNumber is ParseNumber for a JSON value, with or without quotes.
func ParseJSONNumber(value gjson.Result) (float64, error) {
	if value.Type == gjson.String {
		return ParseNumber(value.Str)
	}
	return ParseNumber(value.Raw)
}

// Combine aggregates values, which must not be empty and may be reordered.
// aggregation is "max", "min", "mean" or "sum".
func Combine(aggregation string, values []float64) (result float64) {
	switch aggregation {
	case "max":
		return slices.Max(values)
	case "min":
		return slices.Min(values)
	}
	slices.Sort(values) // Rounding depends on the order, and nodes must agree.
	for _, v := range values {
		result += v
	}
	if aggregation == "mean" {
		result /= float64(len(values))
	}
	return result
}
