package worker

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRun_NamesInvalidOption(t *testing.T) {
	handler := func(context.Context, *Job) (Response, error) { return Response{}, nil }
	for expected, opts := range map[string]Options{
		"unknown scheme": {Redis: "http://127.0.0.1", Cluster: "c", Queue: "q"},
		"Queue":          {Redis: "127.0.0.1", Cluster: "c"},
		"Concurrency":    {Redis: "127.0.0.1", Cluster: "c", Queue: "q", Concurrency: -1},
	} {
		require.ErrorContains(t, Run(t.Context(), opts, handler), expected)
	}
}

func TestHTTP_PassesJobAsServerRequest(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /items/{name}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusCreated)
		w.Header().Set("Too-Late", "yes")
		fmt.Fprintln(w, r.PathValue("name"), r.FormValue("q"), r.Host, r.Header.Get("Tidegate-Job-Id"), r.Header.Get("Tidegate-Attempt"), string(body))
	})
	response, err := HTTP(mux)(t.Context(), &Job{
		ID: "J", Attempt: 2, Method: "PUT", Target: "/items/a%20b?q=1", Host: "shop", Header: http.Header{}, Body: []byte("text"),
	})
	require.NoError(t, err)
	require.Equal(t, Response{201, http.Header{"Content-Type": {"text/plain; charset=utf-8"}}, []byte("a b 1 shop J 2 text\n")}, response)
}
