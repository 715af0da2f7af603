package decode

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestDocument_ReportsLineAfterAnySyntax(t *testing.T) {
	precedingLines := []string{
		"# n = [[item]] \"", "", "k%d = \"a = [b] # \\\" c\"", "k%d = '''\n[[item]]\nn = 1\n'''", "k%d = \"\"\"\n\\\"\"\" = x\"\"\"\"",
		"k%d = [\n[1], # =\n[2]]", "k%d = { a = 1, b.c = { d = [] } }", "\"k = %d\".x = 1", "k%d = [{ a = 1 }, { a = 2 }]",
	}
	rapid.Check(t, func(t *rapid.T) {
		text := "[free]\n"
		for i, line := range rapid.SliceOf(rapid.SampledFrom(precedingLines)).Draw(t, "lines") {
			text += strings.ReplaceAll(line, "%d", fmt.Sprint(i)) + "\n"
		}
		itemCount := rapid.IntRange(0, 3).Draw(t, "items")
		text += strings.Repeat("[[item]]\nn = 1\n", itemCount) + "[[item]]\n"
		expected := fmt.Sprintf("x:%d: item[%d].n: ", strings.Count(text, "\n")+1, itemCount+1)
		document, err := NewDocument("x", text+"n = 'bad'\n[[item]]\nn = 2")
		require.NoError(t, err)
		document.Decode(new(struct {
			Free  map[string]any `toml:"free"`
			Items []struct {
				N int `toml:"n"`
			} `toml:"item"`
		}))
		require.ErrorContains(t, document.Err(), expected)
	})
}
