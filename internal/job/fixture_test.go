package job

import (
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tidegate/tidegate/internal/redisconn"
	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fixture is a queue on a real Redis, seen as a node sees it.
type fixture struct {
	*Store
	t        *testing.T
	settings Settings
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return newFixtureAt(t, redistest.Start(t).URL())
}

func newFixtureAt(t *testing.T, address string) *fixture {
	url, err := redisconn.Parse(address)
	require.NoError(t, err)
	r := &fixture{Store: Open(url, "test", "q"), t: t, settings: Settings{
		MaxBacklog: 10000, MaxBytes: 1 << 30, MaxResult: 1 << 20, MaxAttempts: 3,
		RetryBackoff: 1, ClaimTimeout: 60000, JobTimeout: 60000, ResultTTL: 600000,
	}}
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

// newGroup makes jobs whose bodies are their ids.
func newGroup(ids ...string) Group {
	g := Group{NeedsReply: true}
	for _, id := range ids {
		request := Request{Method: []byte("POST"), Target: []byte("/do?token=secret"), Body: []byte(id)}
		g.Jobs = append(g.Jobs, Submission{ID: id, Request: request.Encode()})
	}
	return g
}

func (r *fixture) submit(groups ...Group) Receipt {
	receipt, err := r.Submit(r.t.Context(), &r.settings, "node", groups)
	require.NoError(r.t, err)
	return receipt
}

func (r *fixture) getStats() Stats {
	seen, err := r.Inspect(r.t.Context(), &r.settings, "salt", true)
	require.NoError(r.t, err)
	return seen.Stats
}

// startWorker runs a worker until the test ends, or until abort is called.
func (r *fixture) startWorker(concurrency int, handler Handler) (abort func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		(&Worker{Store: r.Store, Concurrency: concurrency, Handler: handler, Log: slog.New(slog.DiscardHandler)}).Run(ctx, ctx)
	}()
	abort = func() {
		cancel()
		<-done
	}
	r.t.Cleanup(abort)
	return abort
}

// callAsWorker makes one call as the named worker.
func (r *fixture) callAsWorker(worker string, t ackAndClaimRequest) []claim {
	t.worker, t.settings = worker, provisionalSettings
	reply, err := r.ackAndClaim(r.t.Context(), t)
	require.NoError(r.t, err)
	return reply.claims
}

func reserveAlways(int) bool { return true }

func (r *fixture) getState(id string) State {
	state, _, err := r.Lookup(r.t.Context(), id, reserveAlways)
	require.NoError(r.t, err)
	return state
}

func (r *fixture) waitForState(id string, state State) {
	testkit.WaitUntil(r.t, "job "+id+" is "+string(state), func() bool { return r.getState(id) == state })
}

// waitForBody waits for a job's result.
func (r *fixture) waitForBody(id string) string {
	r.waitForState(id, Done)
	_, encoded, err := r.Lookup(r.t.Context(), id, reserveAlways)
	require.NoError(r.t, err)
	var response Response
	require.NoError(r.t, response.Decode(encoded))
	return string(response.Body)
}

func (r *fixture) listDeadLetters() []DeadLetter {
	letters, err := r.ListDeadLetters(r.t.Context(), 0, 1000)
	require.NoError(r.t, err)
	return letters
}

func echoBody(_ context.Context, j *Job) (*Response, error) {
	return &Response{Status: 200, Body: j.Body}, nil
}

func newCompletion(c claim, body string) outcome {
	return outcome{claim: &c, kind: outcomeComplete, payload: (&Response{Status: 200, Body: []byte(body)}).Encode()}
}
