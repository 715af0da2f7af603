// Package orca reads one metric from an ORCA load report, which servers send in a header
// or a trailer in TEXT, JSON or BIN format. It runs on the request path, and allocates nothing.
package orca

import (
	"bytes"
	"encoding/base64"
	"errors"
	"math"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"
)

// The names of the headers or trailers that hold a report.
const (
	HeaderName       = "endpoint-load-metrics"
	BinaryHeaderName = HeaderName + "-bin" // What gRPC servers send, as a trailer.
)

// maxBinarySize is the maximum decoded size of a BIN report, in bytes.
const maxBinarySize = 2 << 10

// Errors of parsing a report.
var (
	ErrMissing   = errors.New("the load report lacks the metric")
	ErrMalformed = errors.New("the load report is malformed, or the metric is not a number")
)

// The members of xds.data.orca.v3.OrcaLoadReport, by field number.
var (
	scalarFields = map[string]protowire.Number{
		"cpu_utilization": 1, "mem_utilization": 2, "rps_fractional": 6, "eps": 7, "application_utilization": 9,
	}
	mapFields = map[string]protowire.Number{"request_cost": 4, "utilization": 5, "named_metrics": 8}
)

// isMemberName reports whether name is a member of a report, in snake_case or camelCase.
func isMemberName(name string) bool {
	switch name {
	case "rps", "cpuUtilization", "memUtilization", "rpsFractional", "applicationUtilization", "requestCost", "namedMetrics":
		return true
	}
	return scalarFields[name] != 0 || mapFields[name] != 0
}

// A Metric selects one value of a report.
type Metric struct {
	name, key string
	number    protowire.Number
	paths     [2]string // Protobuf's JSON has two spellings of each member.
}

// NewMetric returns the metric with a name such as "cpu_utilization" or "named_metrics.queue".
func NewMetric(name string) (*Metric, error) {
	member, key, hasKey := strings.Cut(name, ".")
	m := &Metric{name: name, key: key, number: scalarFields[member], paths: [2]string{member, member}}
	if before, after, ok := strings.Cut(member, "_"); ok && after != "" {
		m.paths[1] = before + strings.ToUpper(after[:1]) + after[1:]
	}
	if hasKey {
		m.number = mapFields[member]
	}
	if m.number == 0 || hasKey && key == "" {
		return nil, errors.New("expected cpu_utilization, mem_utilization, application_utilization, rps_fractional, eps, " +
			"or one of named_metrics, utilization and request_cost with a dot and a name")
	}
	return m, nil
}

// GetParser returns the parser for the value of headerName. A header whose name ends
// in -bin holds the BIN format without the "BIN " prefix.
func (m *Metric) GetParser(headerName string) func(report []byte) (float64, error) {
	if strings.HasSuffix(strings.ToLower(headerName), "-bin") {
		return m.parseBinary
	}
	return m.Parse
}

// Parse returns the metric's value in report, whose prefix names its format. The default is TEXT.
func (m *Metric) Parse(report []byte) (float64, error) {
	text := unsafe.String(unsafe.SliceData(report), len(report)) // Not retained after the call.
	switch format, rest, _ := strings.Cut(text, " "); format {
	case "JSON":
		return m.parseJSON(rest)
	case "BIN":
		return m.parseBinary(report[len(text)-len(rest):])
	case "TEXT":
		text = rest
	}
	return m.parseText(text)
}

// getDefault returns the value of a metric that a report omits. Protobuf omits a
// scalar that is zero, but never a map entry. With hasUnknownMember the text may
// be no ORCA report at all, so an omission does not imply zero.
func (m *Metric) getDefault(hasUnknownMember bool) (float64, error) {
	if m.key != "" || hasUnknownMember {
		return 0, ErrMissing
	}
	return 0, nil
}

func (m *Metric) parseText(report string) (float64, error) {
	hasUnknownMember := false
	for pair := range strings.SplitSeq(report, ",") {
		separatorIndex := strings.LastIndexAny(pair, "=:")
		name := strings.TrimSpace(pair[:max(separatorIndex, 0)])
		if name == m.name {
			return parseNumber(strings.TrimSpace(pair[separatorIndex+1:]))
		}
		member, _, _ := strings.Cut(name, ".")
		hasUnknownMember = hasUnknownMember || !isMemberName(member)
	}
	return m.getDefault(hasUnknownMember)
}

func parseNumber(text string) (float64, error) {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, ErrMalformed
	}
	return value, nil
}

func (m *Metric) parseJSON(report string) (float64, error) {
	root := gjson.Parse(report)
	if !root.IsObject() || !gjson.Valid(report) {
		return 0, ErrMalformed
	}
	for _, path := range m.paths {
		found := root.Get(path)
		if m.key == "" && found.Exists() {
			return parseNumber(strings.Trim(found.Raw, `"`))
		}
		for key, value := range found.ForEach { // A path with an escaped key would allocate.
			if key.Str == m.key {
				return parseNumber(strings.Trim(value.Raw, `"`))
			}
		}
	}
	hasUnknownMember := false
	for name := range root.ForEach {
		hasUnknownMember = hasUnknownMember || !isMemberName(name.Str)
	}
	return m.getDefault(hasUnknownMember)
}

// parseBinary parses a base64 protobuf report. An absent scalar is zero, because protobuf omits zeros.
func (m *Metric) parseBinary(encoded []byte) (float64, error) {
	var buffer [maxBinarySize]byte
	encoded = bytes.TrimRight(encoded, "=")
	if base64.RawStdEncoding.DecodedLen(len(encoded)) > len(buffer) {
		return 0, ErrMalformed
	}
	n, err := base64.RawStdEncoding.Decode(buffer[:], encoded)
	if err != nil {
		return 0, ErrMalformed
	}
	for rest := buffer[:n]; ; {
		var value []byte
		value, rest, err = findField(rest, m.number)
		if err != nil {
			return 0, err
		}
		if m.key == "" {
			return decodeDouble(value)
		}
		if value == nil {
			return 0, ErrMissing
		}
		const keyField, valueField = 1, 2 // Of a protobuf map entry.
		if key, _, _ := findField(value, keyField); string(key) == m.key {
			value, _, err = findField(value, valueField)
			if err != nil {
				return 0, err
			}
			return decodeDouble(value)
		}
	}
}

// findField returns the content of the first field of message with fieldNumber, or nil, and the bytes after it.
func findField(message []byte, fieldNumber protowire.Number) (value, rest []byte, err error) {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeField(message)
		if n < 0 {
			return nil, nil, ErrMalformed
		}
		_, _, tagSize := protowire.ConsumeTag(message)
		value, message = message[tagSize:n], message[n:]
		if number != fieldNumber {
			continue
		}
		if kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		return value, message, nil
	}
	return nil, nil, nil
}

func decodeDouble(content []byte) (float64, error) {
	bits, n := protowire.ConsumeFixed64(content)
	if content != nil && n != len(content) {
		return 0, ErrMalformed
	}
	return math.Float64frombits(bits), nil
}
