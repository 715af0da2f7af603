package httpclient

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/tidwall/gjson"
)

const (
	maxDocumentSize = 16 << 20  // Bytes of a body that is held in memory.
	maxStreamSize   = 256 << 20 // Bytes of a body that is streamed.
)

// A Document is a buffered response body, from which several gauges may read.
type Document struct {
	Text string

	isParsed bool
	root     gjson.Result
	err      error
}

// ReadDocument reads body to its end. It fails if body exceeds 16 MiB.
func ReadDocument(body io.Reader) (*Document, error) {
	text, err := io.ReadAll(newLimitedReader(body, maxDocumentSize))
	if err != nil {
		return nil, err
	}
	return &Document{Text: strings.TrimPrefix(string(text), "\uFEFF")}, nil
}

// nonFinite matches the unquoted NaN and Infinity that Python and others write into
// JSON. It also matches strings, so that their content is skipped.
var nonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// JSON parses the document once, and returns its root. An unquoted NaN or Infinity
// becomes a string, so it fails only the gauge that selects it.
func (d *Document) JSON() (gjson.Result, error) {
	if !d.isParsed {
		d.isParsed = true
		d.root, d.err = parseJSON(d.Text)
	}
	return d.root, d.err
}

// parseJSON validates with encoding/json, which stops at 10,000 levels: gjson
// recurses until the stack overflows, and that ends the process.
func parseJSON(text string) (gjson.Result, error) {
	if json.Valid([]byte(text)) {
		return gjson.Parse(text), nil
	}
	if strings.Contains(text, "NaN") || strings.Contains(text, "Infinity") {
		text = quoteNonFinite(text)
	}
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		return gjson.Result{}, fmt.Errorf("response is not JSON: %w", err)
	}
	return gjson.Parse(text), nil
}

func quoteNonFinite(text string) string {
	return nonFinite.ReplaceAllStringFunc(text, func(word string) string {
		if word[0] == '"' {
			return word
		}
		return `"` + word + `"`
	})
}

// A limitedReader returns an error, instead of io.EOF, after maxSize bytes.
type limitedReader struct {
	io.LimitedReader
	maxSize uint64
}

func newLimitedReader(r io.Reader, maxSize uint64) io.Reader {
	return &limitedReader{io.LimitedReader{R: r, N: int64(maxSize) + 1}, maxSize}
}

func (l *limitedReader) Read(p []byte) (int, error) {
	n, err := l.LimitedReader.Read(p)
	if l.N == 0 {
		return 0, fmt.Errorf("response is larger than the limit of %s", humanize.IBytes(l.maxSize))
	}
	return n, err
}
