package registry

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A Status is one of Spring Boot Admin's statuses, or a custom one that a service reports.
type Status string

// The standard statuses, most severe first.
const (
	Down         Status = "DOWN"
	OutOfService Status = "OUT_OF_SERVICE"
	Offline      Status = "OFFLINE"
	Unknown      Status = "UNKNOWN"
	Restricted   Status = "RESTRICTED"
	Up           Status = "UP"
)

var statusesBySeverity = []Status{Down, OutOfService, Offline, Unknown, Restricted, Up}

// combine returns the status of an application that has instances of both statuses.
func (s Status) combine(other Status) Status {
	switch {
	case s == other || s == "":
		return other
	case s == Up || other == Up || s == Restricted || other == Restricted:
		return Restricted
	case slices.Index(statusesBySeverity, s) == slices.Index(statusesBySeverity, other): // Both are custom.
		return min(s, other)
	case slices.Index(statusesBySeverity, s) < slices.Index(statusesBySeverity, other):
		return s
	}
	return other
}

// ParseHealth returns the status in a health endpoint's response. A "status" member in
// a JSON body takes precedence over statusCode. reason explains a status other than UP
// that the service did not report itself.
func ParseHealth(statusCode int, contentType string, body []byte) (status Status, reason string) {
	const maxStatusBytes = 32
	if strings.Contains(strings.ToLower(contentType), "json") && len(body) > 0 {
		if !json.Valid(body) {
			return Offline, "the response body is not valid JSON"
		}
		if reported := gjson.GetBytes(body, "status").Str; reported != "" && len(reported) <= maxStatusBytes {
			return Status(strings.ToUpper(reported)), ""
		}
	}
	if statusCode/100 == 2 {
		return Up, ""
	}
	return Down, fmt.Sprint("the health endpoint returned ", statusCode)
}
