// Package api serves the admin listener: the API, metrics and the dashboard.
// An API is built for each configuration, so its handlers close over that
// configuration's objects. Each file registers the endpoints of one resource.
package api

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// An API routes admin requests. Register all endpoints before it serves any request.
type API struct {
	mux           *http.ServeMux
	patterns      []string
	tokens        Tokens
	origins       *http.CrossOriginProtection
	events        event.Recorder
	log           *slog.Logger
	statusMembers map[string]func() any
	tokenRevoked  chan struct{} // Closed when the admin token changes; see Server.SetAPI.
}

// NewAPI returns an API without endpoints.
func NewAPI(tokens Tokens, events event.Recorder, log *slog.Logger) *API {
	return &API{
		mux: http.NewServeMux(), tokens: tokens, origins: http.NewCrossOriginProtection(),
		events: events, log: log, statusMembers: map[string]func() any{}, tokenRevoked: make(chan struct{}),
	}
}

// Patterns returns the http.ServeMux patterns of the registered endpoints.
func (a *API) Patterns() []string { return a.patterns }

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	// Clients that append a path to a URL with a trailing slash send two slashes, and
	// do not follow the mux's redirect with a POST.
	if strings.HasPrefix(r.URL.Path, "//") {
		r.URL.Path = r.URL.Path[1:]
	}
	if _, pattern := a.mux.Handler(r); pattern == "" {
		w = &muxErrorWriter{ResponseWriter: w, api: a, request: r}
	}
	a.mux.ServeHTTP(w, r)
}

// handleRaw registers a handler that writes its own response, for callers with the required access.
func (a *API) handleRaw(pattern string, required accessLevel, handler http.Handler) {
	a.patterns = append(a.patterns, pattern)
	a.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := a.authorize(w, r, required); err != nil {
			a.writeError(w, err)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// handleJSON registers a handler whose result is sent as JSON with status 200. A nil
// result is sent as 204, and a customResponse sets its own status.
func (a *API) handleJSON(pattern string, required accessLevel, handler func(*http.Request) (any, error)) {
	a.handleRaw(pattern, required, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := handler(r)
		if err != nil {
			a.writeError(w, err)
			return
		}
		response, ok := result.(customResponse)
		if !ok {
			response = customResponse{status: http.StatusOK, body: result}
		}
		if response.location != "" {
			w.Header().Set("Location", response.location)
		}
		if result == nil {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		a.writeJSON(w, response.status, "application/json", response.body)
	}))
}

// A customResponse is a handler's result with a status other than 200.
type customResponse struct {
	status   int
	location string
	body     any
}

func (a *API) writeJSON(w http.ResponseWriter, status int, contentType string, body any) {
	encoded, err := json.Marshal(body)
	if err != nil {
		a.writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	if _, err := w.Write(append(encoded, '\n')); err != nil {
		a.log.Debug("admin client disconnected", "error", err)
	}
}

// recordChange records an event for a change that an operator made.
func (a *API) recordChange(subject, format string, args ...any) {
	a.events.Record(event.Event{Kind: event.AdminChanged, Subject: subject, Message: fmt.Sprintf(format, args...)})
}

// RegisterList is RegisterResource for a list, whose value is the description of each item.
func (a *API) RegisterList[T, Description any](subject string, items []T, describe func(T) Description) {
	a.RegisterResource(subject, func() any {
		descriptions := make([]Description, len(items))
		for i, item := range items {
			descriptions[i] = describe(item)
		}
		return descriptions
	})
}

// RegisterResource adds GET /api/v1/{subject}, and adds the same value to GET /api/v1/status.
func (a *API) RegisterResource(subject string, getValue func() any) {
	a.statusMembers[subject] = getValue
	a.handleJSON("GET /api/v1/"+subject, accessAdmin, func(*http.Request) (any, error) { return getValue(), nil })
}
