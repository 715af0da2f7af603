package inspect

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Loggers has a service's loggers, in the service's order, and its supported levels.
type Loggers struct {
	Levels  []string `json:"levels"`
	Loggers []Logger `json:"loggers"`
}

// A Logger without a configured level inherits its effective one.
type Logger struct {
	Name       string `json:"name"`
	Configured string `json:"configured,omitempty"`
	Effective  string `json:"effective"`
}

// logLevels are the values of Spring Boot's LogLevel.
var logLevels = []string{"TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL", "OFF"}

// ListLoggers reads the log levels.
func (in *Instance) ListLoggers(ctx context.Context) (Loggers, error) {
	root, err := in.requestEndpoint(ctx, http.MethodGet, loggersEndpoint, nil)
	if err != nil {
		return Loggers{}, err
	}
	listed := root.Get("loggers")
	if !listed.IsObject() {
		return Loggers{}, newFormatError("loggers")
	}
	loggers := Loggers{mapArray(root.Get("levels"), gjson.Result.String), []Logger{}}
	for name, logger := range listed.ForEach {
		loggers.Loggers = append(loggers.Loggers, Logger{name.Str, logger.Get("configuredLevel").Str, logger.Get("effectiveLevel").Str})
	}
	return loggers, nil
}

// SetLogLevel sets logger's level, which is case-insensitive. A nil level restores inheritance.
func (in *Instance) SetLogLevel(ctx context.Context, logger string, level *string) error {
	if err := validatePathSegment("logger", logger); err != nil {
		return err
	}
	if level != nil {
		level = new(strings.ToUpper(*level))
		if !slices.Contains(logLevels, *level) {
			return newRequestError(http.StatusBadRequest, `"level" is %q, expected one of %s, or null`, *level, strings.Join(logLevels, ", "))
		}
	}
	return in.callEndpoint(ctx, loggersEndpoint, func(target *url.URL) error {
		body := map[string]*string{"configuredLevel": level}
		_, err := in.sendRequest(ctx, http.MethodPost, target.JoinPath(url.PathEscape(logger)), body)
		return err
	})
}
