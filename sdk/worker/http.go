package worker

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/tidegate/tidegate/internal/job"
)

// HTTP returns a Handler that passes each job to handler as a request, with the headers
// Tidegate-Job-Id and Tidegate-Attempt.
func HTTP(handler http.Handler) Handler {
	return func(ctx context.Context, j *Job) (Response, error) {
		target, err := url.ParseRequestURI(j.Target)
		if err != nil {
			return Response{Status: http.StatusBadRequest}, nil //nolint:nilerr // An HTTP server responds likewise, and no retry helps.
		}
		j.Header.Set(job.IDHeader, j.ID)
		j.Header.Set(job.AttemptHeader, strconv.Itoa(j.Attempt))
		request := http.Request{
			Method: j.Method, URL: target, RequestURI: j.Target, Host: j.Host, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
			Header: j.Header, Body: io.NopCloser(bytes.NewReader(j.Body)), ContentLength: int64(len(j.Body)),
		}
		w := &recorder{header: http.Header{}}
		handler.ServeHTTP(w, request.WithContext(ctx))
		w.WriteHeader(http.StatusOK)
		if _, hasContentType := w.response.Header["Content-Type"]; !hasContentType && len(w.response.Body) > 0 {
			w.response.Header.Set("Content-Type", http.DetectContentType(w.response.Body))
		}
		return w.response, nil
	}
}

// A recorder is an http.ResponseWriter that stores the response in memory.
type recorder struct {
	header   http.Header
	response Response
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) {
	if r.response.Status == 0 && status >= http.StatusOK {
		r.response.Status, r.response.Header = status, r.header.Clone()
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	r.response.Body = append(r.response.Body, p...)
	return len(p), nil
}
