// Package formula compiles arithmetic expressions over named values. It replaces the
// names with placeholders, and parses the result with go/parser.
package formula

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maxLength = 16 << 10

var errSyntax = errors.New(`expected arithmetic over gauges with + - * / ( ) min max abs, such as "100 * used / (used + free)"`)

// A Formula is a compiled expression.
type Formula struct {
	Inputs []string // The distinct names in the expression.
	// Evaluate takes the inputs' values, in order. It allocates nothing.
	Evaluate term
}

type term = func(inputs []float64) float64

// Compile parses text. A name may contain hyphens, so "a-b" is one name if isKnown
// returns true for it, and otherwise a subtraction. Any name may be quoted.
func Compile(text string, isKnown func(name string) bool) (Formula, error) {
	if len(text) > maxLength {
		return Formula{}, fmt.Errorf("formula is %d bytes long, but the limit is %d", len(text), maxLength)
	}
	var f Formula
	text = f.replaceNames(text, isKnown)
	tree, err := parser.ParseExpr(text)
	if err != nil || strings.Contains(text, "//") || strings.Contains(text, "/*") {
		return Formula{}, errSyntax
	}
	f.Evaluate, err = compile(tree)
	return f, err
}

const maxNameLength = 256

var lexeme = regexp.MustCompile(`"[^"]+"|'[^']+'|[\pL_]+\s*\(|[\d.]+(?:[eE][-+]?\d+)?\b|[\pL\pN_][\pL\pN_.-]*`)

// replaceNames replaces each name with "_" and its index in Inputs.
func (f *Formula) replaceNames(text string, isKnown func(string) bool) string {
	var out strings.Builder
	for span := lexeme.FindStringIndex(text); span != nil; span = lexeme.FindStringIndex(text) {
		out.WriteString(text[:span[0]])
		word := text[span[0]:span[1]]
		if _, err := strconv.ParseFloat(word, 64); err == nil && word[0] <= '9' || strings.HasSuffix(word, "(") {
			out.WriteString(word)
		} else {
			for strings.LastIndex(word, "-") > 0 && !isQuote(word[0]) && (len(word) > maxNameLength || !isKnown(word)) {
				word = word[:strings.LastIndex(word, "-")]
			}
			fmt.Fprintf(&out, " _%d ", f.addInput(strings.Trim(word, `"'`)))
		}
		text = text[span[0]+len(word):]
	}
	return strings.ReplaceAll(strings.ReplaceAll(out.String()+text, "\n", " "), "--", "- -")
}

func isQuote(b byte) bool { return b == '"' || b == '\'' }

// addInput appends name to Inputs unless it is present, and returns its index.
func (f *Formula) addInput(name string) int {
	if !slices.Contains(f.Inputs, name) {
		f.Inputs = append(f.Inputs, name)
	}
	return slices.Index(f.Inputs, name)
}

var operators = map[token.Token]func(a, b float64) float64{
	token.ADD: func(a, b float64) float64 { return a + b },
	token.SUB: func(a, b float64) float64 { return a - b },
	token.MUL: func(a, b float64) float64 { return a * b },
	token.QUO: func(a, b float64) float64 { return a / b },
}

func compile(node ast.Expr) (term, error) {
	switch node := node.(type) {
	case *ast.ParenExpr:
		return compile(node.X)
	case *ast.Ident:
		if i, err := strconv.Atoi(node.Name[1:]); err == nil {
			return func(inputs []float64) float64 { return inputs[i] }, nil
		}
	case *ast.BasicLit:
		if value, err := strconv.ParseFloat(node.Value, 64); err == nil {
			return func([]float64) float64 { return value }, nil
		}
	case *ast.UnaryExpr:
		if node.Op == token.SUB || node.Op == token.ADD {
			return compileFold(operators[node.Op], &ast.BasicLit{Value: "0"}, node.X)
		}
	case *ast.BinaryExpr:
		if operator := operators[node.Op]; operator != nil {
			return compileFold(operator, node.X, node.Y)
		}
	case *ast.CallExpr:
		if name, ok := node.Fun.(*ast.Ident); ok && len(node.Args) > 0 {
			return compileCall(strings.ToLower(name.Name), node.Args)
		}
	}
	return nil, errSyntax
}

func compileCall(name string, args []ast.Expr) (term, error) {
	switch {
	case name == "min":
		return compileFold(math.Min, args...)
	case name == "max":
		return compileFold(math.Max, args...)
	case name == "abs" && len(args) == 1:
		inner, err := compile(args[0])
		return func(inputs []float64) float64 { return math.Abs(inner(inputs)) }, err
	}
	return nil, errSyntax
}

// compileFold returns a term that applies operator to operands from left to right.
func compileFold(operator func(a, b float64) float64, operands ...ast.Expr) (term, error) {
	terms := make([]term, len(operands))
	for i, operand := range operands {
		var err error
		terms[i], err = compile(operand)
		if err != nil {
			return nil, err
		}
	}
	return func(inputs []float64) float64 {
		result := terms[0](inputs)
		for _, next := range terms[1:] {
			result = operator(result, next(inputs))
		}
		return result
	}, nil
}
