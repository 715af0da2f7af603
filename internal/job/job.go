// Package job owns the storage of queues in Redis, and the loop that every kind
// of worker runs. Nodes and the worker SDK share it.
//
// Each change to a queue is one Lua script, and each script takes many jobs at
// once. lua/common.lua describes the keys.
package job

import (
	"net/http"
	"time"
)

// The headers that identify a job to the service.
const (
	IDHeader      = "Tidegate-Job-Id"
	AttemptHeader = "Tidegate-Attempt"
)

// A Header is a header's name and value.
type Header struct {
	Name, Value []byte
}

// A Request is the HTTP request that a job stores.
type Request struct {
	Method  []byte
	Target  []byte // Path and query.
	Host    []byte
	Headers []Header
	Body    []byte

	Client    []byte // The client's address, as text.
	Tenant    []byte
	RequestID []byte
	Priority  int8
	TLS       bool

	// Gate is the gate that deferred the request, if any. RawPath and Path are the
	// path as that gate saw it.
	Gate, RawPath, Path []byte
}

// A Response is a worker's HTTP response to a job.
type Response struct {
	Status  int
	Headers []Header
	Body    []byte
}

// IsFinal reports whether the response is the job's result. The statuses 429, 502, 503
// and 504 are not final: the job is retried.
func (r *Response) IsFinal() bool {
	switch r.Status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return false
	}
	return true
}

// A Job is one delivery of a request to a worker.
type Job struct {
	ID        string
	Attempt   int   // Counts from one.
	MaxResult int64 // The largest body that its response may have.
	Request
}

// Settings govern a queue. Nodes keep them in Redis, so that workers need no
// configuration. Times are in milliseconds.
type Settings struct {
	MaxBacklog   int      `json:"max_backlog"`
	MaxBytes     int64    `json:"max_bytes"`
	MaxResult    int64    `json:"max_result"`
	MaxAttempts  int      `json:"max_attempts"`
	RetryBackoff Millis   `json:"retry_backoff"`
	ClaimTimeout Millis   `json:"claim_timeout"`
	JobTimeout   Millis   `json:"job_timeout"`
	ResultTTL    Millis   `json:"result_ttl"`
	Selectors    []string `json:"selectors,omitempty"`
}

// Millis is a duration in milliseconds, the unit of the Lua scripts.
type Millis int64

// ToMillis converts d to milliseconds.
func ToMillis(d time.Duration) Millis { return Millis(d.Milliseconds()) }

// Duration converts m to a time.Duration.
func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

// deferredLanePrefix is the prefix of the lanes of deferred requests. No selector can start with it.
const deferredLanePrefix = "deferred:"

// GetDeferredLane returns the name of the lane for route's deferred requests.
func GetDeferredLane(route string) string { return deferredLanePrefix + route }

// ConvertHeaders converts headers for net/http.
func ConvertHeaders(headers []Header) http.Header {
	header := make(http.Header, len(headers))
	for _, h := range headers {
		header.Add(string(h.Name), string(h.Value))
	}
	return header
}
