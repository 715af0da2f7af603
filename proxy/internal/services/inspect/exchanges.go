package inspect

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/platform/redact"
)

// An Exchange is a request that the service has handled, with its response.
type Exchange struct {
	Time            time.Time         `json:"time"`
	Method          string            `json:"method"`
	URI             string            `json:"uri"` // 1.x records only the path.
	Status          int               `json:"status"`
	DurationMS      *float64          `json:"duration_ms,omitempty"`
	RequestHeaders  map[string]string `json:"request_fields"` // By name in lower case.
	ResponseHeaders map[string]string `json:"response_fields"`
}

// ListExchanges reads the service's recent requests, newest first.
func (in *Instance) ListExchanges(ctx context.Context) ([]Exchange, error) {
	root, err := in.requestEndpoint(ctx, http.MethodGet, exchangesEndpoint, nil)
	if err != nil {
		return nil, err
	}
	if root.IsArray() {
		return mapArray(root, parseLegacyExchange), nil
	}
	for _, member := range []string{"exchanges", "traces"} {
		if list := root.Get(member); list.IsArray() {
			return mapArray(list, parseExchange), nil
		}
	}
	return nil, newFormatError("httpexchanges")
}

func parseExchange(e gjson.Result) Exchange {
	return Exchange{
		Time: parseTime(e.Get("timestamp")), Method: e.Get("request.method").Str, URI: redact.MaskText(e.Get("request.uri").Str),
		Status: int(e.Get("response.status").Int()), DurationMS: parseMilliseconds(e.Get("timeTaken")),
		RequestHeaders: parseHeaders(e.Get("request.headers")), ResponseHeaders: parseHeaders(e.Get("response.headers")),
	}
}

// parseLegacyExchange parses the format of 1.x, which has the status among the response headers.
func parseLegacyExchange(e gjson.Result) Exchange {
	info := e.Get("info")
	x := Exchange{
		Time: parseTime(e.Get("timestamp")), Method: info.Get("method").Str, URI: redact.MaskText(info.Get("path").Str),
		Status: int(info.Get("headers.response.status").Int()), DurationMS: parseMilliseconds(info.Get("timeTaken")),
		RequestHeaders: parseHeaders(info.Get("headers.request")), ResponseHeaders: parseHeaders(info.Get("headers.response")),
	}
	delete(x.ResponseHeaders, "status")
	return x
}

func parseHeaders(headers gjson.Result) map[string]string {
	joined := map[string]string{}
	for name, values := range headers.Map() {
		value := values.String()
		if values.IsArray() {
			value = strings.Join(mapArray(values, gjson.Result.String), ", ")
		}
		joined[strings.ToLower(name)] = redact.MaskValue(name, value)
	}
	return joined
}

// parseTime parses RFC 3339, or either format of 1.x: Unix milliseconds, or a zone offset
// without a colon. It returns the zero time for anything else.
func parseTime(value gjson.Result) time.Time {
	t, err := time.Parse(time.RFC3339, value.Str)
	if err != nil {
		t, _ = time.Parse("2006-01-02T15:04:05Z0700", value.Str)
	}
	if value.Type == gjson.Number {
		t = time.UnixMilli(value.Int())
	}
	t = t.UTC()
	if t.Year() < 0 || t.Year() > 9999 { // json.Marshal rejects these years.
		return time.Time{}
	}
	return t
}

// parseMilliseconds parses milliseconds (a string in 1.x) or the ISO 8601 duration of 3.x. It returns nil on failure.
func parseMilliseconds(value gjson.Result) *float64 {
	text, isISO8601 := strings.CutPrefix(value.String(), "PT")
	if !isISO8601 {
		text += "ms"
	}
	d, err := time.ParseDuration(strings.ToLower(text))
	if err != nil {
		return nil
	}
	return new(float64(d) / float64(time.Millisecond))
}
