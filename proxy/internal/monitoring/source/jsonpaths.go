package source

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// plainPath matches a GJSON path that has only member names and array indexes.
var plainPath = regexp.MustCompile(`^(?:0|[1-9A-Za-z_-][\w-]*)(?:\.(?:0|[1-9A-Za-z_-][\w-]*))*$`)

// A pathTree is a trie that finds many plain paths in one pass over a document,
// instead of one pass per gauge.
type pathTree struct {
	children map[string]*pathTree
	indexes  []int // Of the paths that end at this node.
}

func (t *pathTree) add(path string, index int) {
	for step := range strings.SplitSeq(path, ".") {
		if t.children == nil {
			t.children = map[string]*pathTree{}
		}
		if t.children[step] == nil {
			t.children[step] = new(pathTree)
		}
		t = t.children[step]
	}
	t.indexes = append(t.indexes, index)
}

// find stores each path's value at its index in found. Among duplicate members the
// first is used, as in GJSON.
func (t *pathTree) find(value gjson.Result, found []gjson.Result) {
	for _, index := range t.indexes {
		if !found[index].Exists() {
			found[index] = value
		}
	}
	if t.children == nil || value.Type != gjson.JSON {
		return
	}
	for key, member := range value.ForEach {
		step := key.Str
		if key.Type == gjson.Number {
			step = strconv.Itoa(int(key.Num))
		}
		if next := t.children[step]; next != nil {
			next.find(member, found)
		}
	}
}
