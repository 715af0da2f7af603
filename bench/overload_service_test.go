package bench

import (
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidegate/tidegate/internal/testkit/scenario"
)

// A modelServer drives a scenario's service with a playback's clock. Its requests
// wait instead of computing, so it uses little CPU and its capacity is exact.
type modelServer struct {
	playback     *playback
	failsFrom    float64 // From this time on it responds with 500 immediately.
	stopped      chan struct{}
	requestCount atomic.Int64 // In flight.

	mu      sync.Mutex
	service *scenario.Service[*modelJob]
	timer   *time.Timer
	// The service does not report when a job starts, so token streams are queued
	// here too, in the same order. That is exact if they have the pool to themselves.
	freeStreamSlots int
	queuedStreams   []*modelJob
}

type modelJob struct {
	started  chan struct{} // Nil unless the job is a token stream.
	finished chan struct{}
}

// newModelServer takes the pools and their changes from s, which may differ from
// the playback's scenario.
func newModelServer(t testing.TB, p *playback, s *scenario.Scenario) *modelServer {
	m := &modelServer{
		playback: p, failsFrom: scenario.Never, stopped: make(chan struct{}),
		service: scenario.NewService[*modelJob](s), freeStreamSlots: math.MaxInt,
	}
	if s.Pools[0].Discipline == scenario.WorkerPool {
		m.freeStreamSlots = s.Pools[0].Workers
	}
	m.timer = time.AfterFunc(time.Hour, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.scheduleJobs(m.finishDueJobs())
	})
	t.Cleanup(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.service = scenario.NewService[*modelJob](&scenario.Scenario{}) // Nothing is left to set the timer for.
		m.timer.Stop()
	})
	return m
}

func (m *modelServer) addJob(r scenario.Result) *modelJob {
	job := &modelJob{finished: make(chan struct{})}
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.finishDueJobs()
	m.service.Add(r.Job, job)
	if r.Flow.Delivery == scenario.TokenStream {
		job.started = make(chan struct{})
		m.queuedStreams = append(m.queuedStreams, job)
	}
	m.scheduleJobs(now)
	return job
}

// finishDueJobs advances the service to the present, which it returns.
func (m *modelServer) finishDueJobs() (now float64) {
	now = m.playback.getTime()
	m.service.Advance(now, func(job *modelJob) {
		close(job.finished)
		if job.started != nil {
			m.freeStreamSlots++
		}
	})
	return now
}

// scheduleJobs starts the streams that have a worker, and sets the timer for the next event.
func (m *modelServer) scheduleJobs(now float64) {
	for ; m.freeStreamSlots > 0 && len(m.queuedStreams) > 0; m.freeStreamSlots-- {
		close(m.queuedStreams[0].started)
		m.queuedStreams = m.queuedStreams[1:]
	}
	if next := m.service.GetNextTime(); next != scenario.Never {
		m.timer.Reset(toDuration(next - now))
	}
}

// listenHTTP serves HTTP/1.1 until the trial ends, and returns the address.
func (m *modelServer) listenHTTP(t testing.TB) string {
	server := httptest.NewServer(m)
	t.Cleanup(func() {
		close(m.stopped)
		server.Close()
	})
	return server.Listener.Addr().String()
}

// ServeHTTP expects an attempt's id as the last segment of the path.
func (m *modelServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.Atoi(path.Base(r.URL.Path))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	request := m.playback.markForwarded(id)
	if _, err := io.Copy(io.Discard, r.Body); err != nil || m.playback.getTime() >= m.failsFrom {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	job := m.addJob(request)
	if request.Flow.Delivery == scenario.TokenStream {
		w.Header().Set("Content-Type", "text/event-stream")
	}
	w.WriteHeader(getExpectedStatus(request.Flow))
	switch request.Flow.Delivery {
	case scenario.TokenStream:
		writeAndFlush(w, "")
	case scenario.EarlyFlush:
		writeAndFlush(w, "<!doctype html><title>Shop</title>")
	}
	if !m.waitForJob(w, r, request, job) {
		panic(http.ErrAbortHandler) // Closes the connection. The job stays in the service.
	}
	io.WriteString(w, "data: done\n\n") //nolint:errcheck // The client may have left.
}

const (
	// A server with more than maxHeldRequests closes those that are older than
	// expiryTimeouts of their client's timeout, to save file descriptors.
	maxHeldRequests = 2000
	expiryTimeouts  = 2

	// A stream has tokenCount events, unless they would be closer than minTokenInterval.
	tokenCount       = 20
	minTokenInterval = 10 * time.Millisecond
)

// waitForJob writes a token stream's events meanwhile. It returns false if the
// connection is to be closed before the job has finished.
func (m *modelServer) waitForJob(w http.ResponseWriter, r *http.Request, request scenario.Result, job *modelJob) bool {
	m.requestCount.Add(1)
	defer m.requestCount.Add(-1)
	var disconnected <-chan struct{}
	if m.playback.scenario.ClosesOnDisconnect {
		disconnected = r.Context().Done()
	}
	var tokenDue <-chan time.Time
	started, expired := job.started, time.After(toDuration(expiryTimeouts*request.Flow.Timeout))
	for {
		select {
		case <-job.finished:
			return true
		case <-started:
			started, tokenDue = nil, time.Tick(max(toDuration(request.Job.Work/tokenCount), minTokenInterval))
		case <-tokenDue:
			writeAndFlush(w, "data: token\n\n")
		case <-expired:
			if m.requestCount.Load() > maxHeldRequests {
				return false
			}
		case <-disconnected:
			return false
		case <-m.stopped:
			return false
		}
	}
}

// writeAndFlush ignores errors, because the service also works for clients that have left.
func writeAndFlush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}
