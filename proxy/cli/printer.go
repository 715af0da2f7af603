package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/tidwall/gjson"
)

// A printer writes a command's results. Its print methods escape control characters, so
// that text from a service or a client cannot move the cursor or forge a line. It keeps
// the first write error, which Main reports.
type printer struct {
	w         io.Writer
	err       error
	hasOutput bool
}

func (p *printer) Write(b []byte) (int, error) {
	p.hasOutput = true
	if p.err == nil {
		_, p.err = p.w.Write(b)
	}
	return len(b), nil
}

func (p *printer) printLine(format string, args ...any) {
	fmt.Fprintln(p, escapeControlCharacters(fmt.Sprintf(format, args...)))
}

// printJSON prints result indented, and escapes the control and formatting
// characters that JSON allows in strings.
func (p *printer) printJSON(result gjson.Result) {
	var out strings.Builder
	for _, r := range result.Get("@pretty").Raw {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	fmt.Fprint(p, out.String())
}

// printTable prints rows with aligned columns.
func (p *printer) printTable(rows [][]string) {
	columns := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = escapeControlCharacters(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // Write stores any error in p.err.
}

// escapeControlCharacters replaces control and formatting characters with Go escape sequences.
func escapeControlCharacters(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
