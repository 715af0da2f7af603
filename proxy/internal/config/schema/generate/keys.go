package main

import (
	"cmp"
	"encoding"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
)

// fieldDocs holds the description of each struct field, by "Type.Field".
type fieldDocs map[string]string

// readFieldDocs collects the doc comments of the struct fields in the Go files of directory.
func readFieldDocs(directory string) (fieldDocs, error) {
	paths, err := filepath.Glob(filepath.Join(directory, "*.go"))
	if err != nil {
		return nil, err
	}
	docs := fieldDocs{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		var typeName string
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.TypeSpec:
				typeName = node.Name.Name
			case *ast.Field:
				if node.Doc != nil && len(node.Names) > 0 {
					docs[typeName+"."+node.Names[0].Name] = formatDescription(node.Doc.Text())
				}
			}
		}
	}
	return docs, nil
}

var subjectPattern = regexp.MustCompile(`^\w+ (is |are )?`)

// formatDescription joins a doc comment's lines and removes the Go field name, which
// users never see: "Interval is the polling interval" becomes "The polling interval".
func formatDescription(comment string) string {
	text := subjectPattern.ReplaceAllString(strings.Join(strings.Fields(comment), " "), "")
	return strings.ToUpper(text[:1]) + text[1:]
}

// A key is one configuration key of a table.
type key struct {
	reflect.StructField
	name, description string
	condition         string // The innermost "only" tag that applies, such as "type=a,b".
}

// listKeys returns the keys of struct type t, including those of its embedded
// structs, in declaration order. condition is inherited from the embedding field.
func (docs fieldDocs) listKeys(t reflect.Type, condition string) (keys []key) {
	for field := range t.Fields() {
		name, condition := field.Tag.Get("toml"), cmp.Or(field.Tag.Get("only"), condition)
		if name == "" && field.Anonymous {
			keys = append(keys, docs.listKeys(field.Type, condition)...)
		} else if name != "" && name != "-" {
			keys = append(keys, key{field, name, docs[t.Name()+"."+field.Name], condition})
		}
	}
	return keys
}

func (k key) isRequired() bool {
	_, ok := k.Tag.Lookup("required")
	return ok
}

// formatCondition returns a sentence, with a leading space, that says when the key applies.
func (k key) formatCondition() string {
	selector, variants, ok := strings.Cut(k.condition, "=")
	if !ok {
		return ""
	}
	return " Applies when `" + selector + "` is " + formatAlternatives(variants) + "."
}

// formatAlternatives turns the tag value a,b,c into the phrase "a", "b" or "c".
func formatAlternatives(list string) string {
	text := `"` + strings.ReplaceAll(list, ",", `", "`) + `"`
	if i := strings.LastIndex(text, ", "); i >= 0 {
		return text[:i] + " or" + text[i+1:]
	}
	return text
}

func isTextUnmarshaler(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
