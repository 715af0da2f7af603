package api

import (
	"errors"
	"fmt"
	"net/http"
)

// A Problem is the body of every error of the API (RFC 9457).
type Problem struct {
	Status int    `json:"status"`
	Title  string `json:"title"`
	Detail string `json:"detail"`
}

func (p *Problem) Error() string { return p.Detail }

func newProblem(status int, format string, args ...any) error {
	return &Problem{status, http.StatusText(status), fmt.Sprintf(format, args...)}
}

func (a *API) writeError(w http.ResponseWriter, err error) {
	p, ok := errors.AsType[*Problem](err)
	if !ok {
		a.log.Error("admin request failed", "error", err)
		p = &Problem{http.StatusInternalServerError, http.StatusText(http.StatusInternalServerError), err.Error()}
	}
	a.writeJSON(w, p.Status, "application/problem+json", p)
}

// findByName returns the item that the path parameter {name} selects, or a 404 Problem.
func findByName[T any](r *http.Request, kind string, items map[string]T) (T, error) {
	item, ok := items[r.PathValue("name")]
	if !ok {
		return item, newProblem(http.StatusNotFound, "there is no %s %q", kind, r.PathValue("name"))
	}
	return item, nil
}

// A muxErrorWriter replaces the mux's plain-text 404 or 405 response with a Problem.
type muxErrorWriter struct {
	http.ResponseWriter
	api     *API
	request *http.Request
}

func (w *muxErrorWriter) WriteHeader(status int) {
	err := newProblem(http.StatusNotFound, "there is no endpoint at %q; /api/v1/openapi.yaml lists them", w.request.URL.Path)
	if allowed := w.Header().Get("Allow"); allowed != "" {
		err = newProblem(status, "%q does not allow %s; use %s", w.request.URL.Path, w.request.Method, allowed)
	}
	w.api.writeError(w.ResponseWriter, err)
}

func (w *muxErrorWriter) Write(text []byte) (int, error) { return len(text), nil }
