package actuatortest

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

var levels = []string{"OFF", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"}

// GetLevel returns the level in force for a logger: its own, or its nearest ancestor's.
func (s *Service) GetLevel(logger string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.getEffectiveLevel(logger)
}

func (s *Service) getEffectiveLevel(logger string) string {
	for s.levels[logger] == "" {
		dot := strings.LastIndex(logger, ".")
		if dot < 0 {
			return s.levels["ROOT"]
		}
		logger = logger[:dot]
	}
	return s.levels[logger]
}

func (s *Service) listLoggers(*http.Request) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	loggers := object{}
	for name, level := range s.levels {
		logger := object{"configuredLevel": nil, "effectiveLevel": s.getEffectiveLevel(name)}
		if level != "" {
			logger["configuredLevel"] = level
		}
		loggers[name] = logger
	}
	return object{"levels": levels, "loggers": loggers}
}

func (s *Service) setLevel(w http.ResponseWriter, r *http.Request) {
	var body struct {
		ConfiguredLevel string `json:"configuredLevel"`
	}
	if r.Header.Get("Content-Type") != "application/json" {
		w.WriteHeader(http.StatusUnsupportedMediaType)
		return
	}
	if json.NewDecoder(r.Body).Decode(&body) != nil || body.ConfiguredLevel != "" && !slices.Contains(levels, body.ConfiguredLevel) {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.levels[r.PathValue("name")] = body.ConfiguredLevel
	if s.options.Boot > 1 {
		w.WriteHeader(http.StatusNoContent)
	}
}
