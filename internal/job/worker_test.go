package job

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

func respondWithAttempt(_ context.Context, j *Job) (*Response, error) {
	return &Response{Status: 200, Body: []byte(strconv.Itoa(j.Attempt))}, nil
}

func TestWorker_RetriesOnlyFourStatuses(t *testing.T) {
	r := newFixture(t)
	final, retried := []string{"200", "202", "404", "500", "501"}, []string{"429", "502", "503", "504"}
	r.submit(newGroup(final...), newGroup(retried...))
	r.startWorker(4, func(_ context.Context, j *Job) (*Response, error) {
		status, err := strconv.Atoi(j.ID)
		return &Response{Status: status, Body: []byte(strconv.Itoa(j.Attempt))}, err
	})
	for _, id := range final {
		require.Equal(t, "1", r.waitForBody(id))
	}
	for _, id := range retried {
		r.waitForState(id, Dead)
	}
	for _, letter := range r.listDeadLetters() {
		require.Equal(t, 3, letter.Attempts)
		require.Equal(t, "the worker answered "+letter.ID, letter.Error)
	}
}

func TestWorker_StoresErrorInDeadLetter(t *testing.T) {
	r := newFixture(t)
	r.settings.MaxResult, r.settings.JobTimeout = 4, 20
	malformed := Group{Jobs: []Submission{{ID: "malformed", Request: []byte{0xff}}}}
	r.submit(newGroup("error", "panic", "slow", "large", "empty"), malformed)
	r.startWorker(8, func(ctx context.Context, j *Job) (*Response, error) {
		switch j.ID {
		case "error":
			return nil, errors.New("out of paper")
		case "panic":
			panic("secret")
		case "slow":
			<-ctx.Done()
			return nil, ctx.Err()
		case "empty":
			return &Response{}, nil
		}
		return echoBody(ctx, j)
	})
	testkit.WaitUntil(t, "all are dead", func() bool { return r.getStats().Dead == 6 })
	why := map[string]string{}
	for _, letter := range r.listDeadLetters() {
		why[letter.ID] = strconv.Itoa(letter.Attempts) + " " + letter.Error
	}
	require.Equal(t, map[string]string{
		"error": "3 out of paper", "panic": "3 the handler panicked", "slow": "3 context deadline exceeded",
		"large":     "1 the response is larger than max_result (4 bytes)",
		"empty":     "1 the worker returned no response, or a status outside 200 to 999",
		"malformed": "1 the stored record is malformed",
	}, why)
}

func TestWorker_HonorsRetryAfter(t *testing.T) {
	r := newFixture(t)
	r.submit(newGroup("a"))
	r.startWorker(1, func(context.Context, *Job) (*Response, error) {
		return &Response{Status: 429, Headers: []Header{{[]byte("retry-after"), []byte("500")}}}, nil
	})
	testkit.WaitUntil(t, "it waits for its retry", func() bool { return r.getStats().Retried == 1 })
	reply, err := r.ackAndClaim(t.Context(), ackAndClaimRequest{worker: "w", claimCount: 1})
	require.NoError(t, err)
	require.Greater(t, reply.nextRetryIn, 400*time.Second)
}

func TestWorker_CountsNoAttemptForUndeliveredJob(t *testing.T) {
	r := newFixture(t)
	r.settings.MaxAttempts = 1
	r.submit(newGroup("a"))
	var calls atomic.Int32
	r.startWorker(1, func(ctx context.Context, j *Job) (*Response, error) {
		if calls.Add(1) < 4 {
			return nil, ErrNotDelivered
		}
		return respondWithAttempt(ctx, j)
	})
	require.Equal(t, "1", r.waitForBody("a"))
}

func TestWorker_ClaimsUpToConcurrency(t *testing.T) {
	r := newFixture(t)
	release := make(chan struct{})
	r.startWorker(2, func(ctx context.Context, j *Job) (*Response, error) {
		<-release
		return echoBody(ctx, j)
	})
	r.submit(newGroup("a", "b", "c", "d"))
	testkit.WaitUntil(t, "it is busy", func() bool { return r.getStats().Lanes[0].Running >= 2 })
	require.Len(t, r.callAsWorker("other", ackAndClaimRequest{claimCount: 10}), 2)
	close(release)
	require.Equal(t, "a", r.waitForBody("a"))
}

func TestWorker_RenewsClaimOfLongJob(t *testing.T) {
	r := newFixture(t)
	r.settings.ClaimTimeout = 2000
	r.submit(newGroup("a"))
	release := make(chan struct{})
	r.startWorker(1, func(ctx context.Context, j *Job) (*Response, error) {
		<-release
		return respondWithAttempt(ctx, j)
	})
	testkit.WaitUntil(t, "it has started", func() bool { return r.getStats().Lanes[0].Running == 1 })
	r.startWorker(1, respondWithAttempt)
	time.Sleep(3500 * time.Millisecond)
	close(release)
	require.Equal(t, "1", r.waitForBody("a"))
}

func TestWorker_TakesOverJobsOfDeadWorker(t *testing.T) {
	r := newFixture(t)
	r.settings.ClaimTimeout = 200
	r.submit(newGroup("started", "only heard of"))
	r.callAsWorker("dead", ackAndClaimRequest{claimCount: 1, maintenance: maintenanceRenew})
	_, err := r.waitForEntry(t.Context(), "")
	require.NoError(t, err)
	r.startWorker(1, respondWithAttempt)
	require.Equal(t, "2", r.waitForBody("started"))
	require.Equal(t, "1", r.waitForBody("only heard of"))
	testkit.WaitUntil(t, "the dead worker is forgotten", func() bool {
		return r.primary.Client().ZScore(t.Context(), r.prefix+"workers:", "dead").Err() != nil
	})
}

func TestWorker_ReleasesJobsOnAbort(t *testing.T) {
	r := newFixture(t)
	r.submit(newGroup("a"))
	started := make(chan struct{})
	abort := r.startWorker(1, func(ctx context.Context, _ *Job) (*Response, error) {
		close(started)
		<-ctx.Done()
		return nil, ctx.Err()
	})
	<-started
	abort()
	require.Zero(t, r.getStats().Lanes[0].Workers)
	require.Equal(t, 2, r.callAsWorker("next", ackAndClaimRequest{claimCount: 1})[0].attempt)
}

func TestWorker_SurvivesEmptyRedisRestart(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := newFixtureAt(t, server.URL())
	r.startWorker(1, echoBody)
	r.submit(newGroup("before"))
	r.waitForState("before", Done)
	server.Kill()
	server.Start()
	r = newFixtureAt(t, server.URL())
	r.submit(newGroup("after"))
	require.Equal(t, "after", r.waitForBody("after"))
}
