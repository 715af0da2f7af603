package formula

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var gauges = map[string]float64{"a": 6, "b": 2, "a-c": 10, "pool.default.max": 8, "5xx": 3, "größe": 4, "_0": 7, "max": 9, "inf": 1, "e1": 5}

func isKnown(name string) bool { return gauges[name] != 0 }

func TestCompile_EvaluatesArithmetic(t *testing.T) {
	for text, expected := range map[string]float64{
		"a + b * 2":              10,
		"(a + b) / 16":           0.5,
		"a-b-1":                  3,
		"a-c-b":                  8,
		"a--b":                   8,
		"-a + +b":                -4,
		"1e-1 * 010 + .5*e1":     3.5,
		"2-a":                    -4,
		"MAX(a, b, 7) - min (a)": 1,
		"a-abs(b - a)":           2,
		"max * inf":              9,
		"pool.default.max\n/ b":  4,
		`5xx + größe + "_0"`:     14,
	} {
		f, err := Compile(text, isKnown)
		require.NoError(t, err, text)
		var values []float64
		for _, name := range f.Inputs {
			require.Contains(t, gauges, name, text)
			values = append(values, gauges[name])
		}
		assert.Equal(t, expected, f.Evaluate(values), text)
	}
}

func TestCompile_RejectsOtherSyntax(t *testing.T) {
	for _, text := range []string{"", "a +", "a b", "a // b", "a % b", "a > b", "sqrt(a)", "max()", "abs(a, b)", "a[0]", "`a`", "_9(a)", strings.Repeat("(", maxLength+1)} {
		_, err := Compile(text, isKnown)
		assert.Error(t, err, text)
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(`max(a-c, "b") / 2e3`)
	f.Fuzz(func(t *testing.T, text string) {
		if compiled, err := Compile(text, isKnown); err == nil {
			assert.NotPanics(t, func() { compiled.Evaluate(make([]float64, len(compiled.Inputs))) })
		}
	})
}
