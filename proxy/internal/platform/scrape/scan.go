// Package scrape finds series in Prometheus's text format and in OpenMetrics.
// Unlike the parser of prometheus/common it buffers one line at a time, and parses
// only the name of a series that is not selected.
package scrape

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Values of the Accept header for the formats that Scan reads.
const (
	// Accept gets legacy names: a server writes "my.metric" as my_metric.
	Accept = "text/plain;version=0.0.4, application/openmetrics-text;version=1.0.0;q=0.9, */*;q=0.1"
	// AcceptUTF8 gets names unescaped.
	AcceptUTF8 = "text/plain;version=1.0.0;escaping=allow-utf-8, application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.9, " +
		"text/plain;version=0.0.4;escaping=allow-utf-8;q=0.8, */*;q=0.1"
)

const maxLineSize = 1 << 20

// A Series is one line of a scrape. It is valid only during the visitor call.
type Series struct {
	Value []byte // Unparsed.
	Err   error  // Set if the labels are malformed.

	labels []label
}

// FormatLabels returns a text that is equal for series with equal labels, in any order.
func (s *Series) FormatLabels() string {
	pairs := make([]string, len(s.labels))
	for i, l := range s.labels {
		pairs[i] = fmt.Sprintf("%q=%q", l.name, l.value)
	}
	slices.Sort(pairs)
	return strings.Join(pairs, ",")
}

// Label returns a label's value, which is empty if there is no such label.
func (s *Series) Label(name string) []byte {
	for _, l := range s.labels {
		if string(l.name) == name {
			return l.value
		}
	}
	return nil
}

// Scan passes each series in r to the visitors for its name. It passes each
// "# TYPE" line to onType, unless that is nil.
func Scan(r io.Reader, visitorsByName map[string][]func(*Series), onType func(family, metricType []byte)) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 16<<10), maxLineSize)
	var s Series
	for isFirstLine := true; lines.Scan(); isFirstLine = false {
		line := lines.Bytes()
		if isFirstLine {
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		c := cursor(line)
		if c.consume('#') {
			if onType != nil && string(c.readWord()) == "TYPE" {
				onType(c.readName(), c.readWord())
			}
			continue
		}
		name, hasBrace := c.readMetricName()
		visitors := visitorsByName[string(name)]
		if len(visitors) == 0 {
			continue
		}
		s.labels, s.Err = c.readLabels(s.labels[:0], hasBrace)
		s.Value = c.readWord()
		for _, visit := range visitors {
			visit(&s)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a line is longer than the limit of %d MiB", maxLineSize>>20)
	}
	return lines.Err()
}
