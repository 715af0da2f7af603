package source

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"
)

func TestPathTree_MatchesGJSON(t *testing.T) {
	step := rapid.SampledFrom([]string{"a", "b-c", "0", "1"})
	var document func(t *rapid.T, depth int) string
	document = func(t *rapid.T, depth int) string {
		kind := rapid.IntRange(0, 3).Draw(t, "kind")
		if depth == 3 || kind == 3 && depth > 0 {
			return fmt.Sprint(rapid.IntRange(0, 99).Draw(t, "number"))
		}
		var items []string
		for _, name := range rapid.SliceOfN(step, 0, 4).Draw(t, "names") {
			if item := document(t, depth+1); kind == 0 {
				items = append(items, item)
			} else {
				items = append(items, fmt.Sprintf("%q: %s", name, item))
			}
		}
		if kind == 0 {
			return "[" + strings.Join(items, ", ") + "]"
		}
		return "{" + strings.Join(items, ", ") + "}"
	}
	rapid.Check(t, func(t *rapid.T) {
		root, paths := gjson.Parse(document(t, 0)), rapid.SliceOfN(rapid.SliceOfN(step, 1, 3), 1, 20).Draw(t, "paths")
		var tree pathTree
		for i, path := range paths {
			tree.add(strings.Join(path, "."), i)
		}
		found := make([]gjson.Result, len(paths))
		tree.find(root, found)
		for i, path := range paths {
			require.Equal(t, root.Get(strings.Join(path, ".")).Raw, found[i].Raw, "%v in %s", path, root.Raw)
		}
	})
}
