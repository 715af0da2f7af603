package decode

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// tokenPattern matches, in order: multi-line strings, single-line strings, a comment,
// a bare word, and any other non-space character.
var tokenPattern = regexp.MustCompile(`(?s)"""(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*|[\w-]+|\S`)

// FindKeyLines returns the line number of every key path in text, which must be valid TOML.
// The parser lists keys in order but does not expose their positions, so the list is
// paired with the equals signs and table headers in text, of which there is one per key.
func FindKeyLines(text string) map[string]int {
	meta, _ := toml.Decode(text, new(map[string]any))
	lines := map[string]int{}
	arrayLengths := map[string]int{} // The number of tables so far in each array, by path.
	positions := scanKeyPositions(text)
	for i, key := range meta.Keys() {
		if i == len(positions) {
			break
		}
		path := ""
		for depth, part := range key {
			path = JoinKey(path, part)
			if len(key)-depth == positions[i].arrayDepth {
				arrayLengths[path]++
			}
			if lines[path] == 0 {
				lines[path] = positions[i].line
			}
			if n := arrayLengths[path]; n > 0 {
				path = IndexKey(path, n-1)
			}
		}
		lines[path] = positions[i].line
	}
	return lines
}

type keyPosition struct {
	line int
	// arrayDepth identifies the key component, counted from the end, whose array gets a
	// new table here: 1 for a [[header]], 2 for the first key of an inline table in a
	// list, 0 for none.
	arrayDepth int
}

func scanKeyPositions(text string) []keyPosition {
	var positions []keyPosition
	var previous string
	var previousOffset, depth, arrayDepth int
	line := 1
	for _, span := range tokenPattern.FindAllStringIndex(text, -1) {
		line += strings.Count(text[previousOffset:span[0]], "\n")
		token := text[span[0]:span[1]]
		switch token {
		case "=":
			positions = append(positions, keyPosition{line, arrayDepth})
			arrayDepth = 0
		case "[":
			if depth == 0 && previous != "=" {
				positions = append(positions, keyPosition{line, strings.Count(text[span[0]:span[1]+1], "[[")})
			}
			depth++
		case "{":
			if previous != "=" {
				arrayDepth = 2
			}
			depth++
		case "]", "}":
			depth--
			arrayDepth = 0
		}
		previous, previousOffset = token, span[0]
	}
	return positions
}

// JoinKey returns the path of key in the table at path. Either may be empty.
func JoinKey(path, key string) string {
	if path == "" || key == "" {
		return path + key
	}
	return path + "." + key
}

// IndexKey returns the path of an array element. Paths count from 1, and index from 0.
func IndexKey(path string, index int) string {
	return path + "[" + strconv.Itoa(index+1) + "]"
}
