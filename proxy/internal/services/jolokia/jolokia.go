// Package jolokia holds the messages of Jolokia's JMX protocol. Requests are
// always sent by POST, which avoids the escaping rules of Jolokia's URLs.
package jolokia

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// A Request is one operation. A list of them is a bulk request, whose response is
// a list in the same order.
type Request struct {
	Type      string `json:"type"` // read, write, exec, search or list.
	MBean     string `json:"mbean,omitempty"`
	Attribute any    `json:"attribute,omitempty"` // A name, or a list of names.
	Path      string `json:"path,omitempty"`
	Value     any    `json:"value,omitempty"`
	Operation string `json:"operation,omitempty"`
	Arguments []any  `json:"arguments,omitempty"`
}

// ErrInvalidResponse is returned for JSON that is not in Jolokia's format.
var ErrInvalidResponse = errors.New("the response is not a Jolokia response")

// An Error is a failure that Jolokia reports in the body of a 200.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string {
	return fmt.Sprintf("Jolokia returned %d: %.300s", e.Status, e.Message)
}

// ParseValue returns the value in the response to one request.
func ParseValue(response gjson.Result) (gjson.Result, error) {
	switch status := response.Get("status"); {
	case status.Type != gjson.Number:
		return gjson.Result{}, ErrInvalidResponse
	case status.Int() != http.StatusOK:
		return gjson.Result{}, &Error{int(status.Int()), response.Get("error").String()}
	}
	return response.Get("value"), nil
}

var pathEscaper = strings.NewReplacer("!", "!!", "/", "!/", `"`, `!"`)

// EscapePath escapes segment for use in Request.Path.
func EscapePath(segment string) string { return pathEscaper.Replace(segment) }
