package job

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

const (
	maxBackoff = 10 * time.Minute
	// postponeDelay is the delay before a job that was not delivered is tried again.
	postponeDelay = 250 * time.Millisecond
	// maxErrorLength is how much of an error's text a dead letter stores, in bytes.
	maxErrorLength = 200
)

var (
	// ErrNotDelivered is wrapped by a handler whose job never reached the service.
	// The attempt is not counted, and the worker halves its concurrency.
	ErrNotDelivered = errors.New("not delivered")
	// ErrResultTooLarge makes the job a dead letter at once, as ErrMalformed does.
	ErrResultTooLarge = errors.New("the response is larger than max_result")
)

// A Handler processes a job. An error, a panic or a response that is not final is a
// failed attempt. The context ends at the queue's job_timeout, or when the
// worker's drain is aborted.
type Handler func(context.Context, *Job) (*Response, error)

// runAttempt runs the handler on the claimed job, and returns the outcome to report to Redis.
func (w *Worker) runAttempt(ctx context.Context, c *claim, settings *Settings) outcome {
	j := &Job{ID: c.id, Attempt: c.attempt, MaxResult: settings.MaxResult}
	if err := j.Decode([]byte(c.request)); err != nil {
		return c.newFailure(outcomeDeadLetter, 0, err)
	}
	ctx, cancel := context.WithTimeout(ctx, settings.JobTimeout.Duration())
	defer cancel()
	response, err := w.callHandler(ctx, j)
	switch {
	case errors.Is(err, ErrNotDelivered):
		return outcome{claim: c, kind: outcomePostpone, delay: postponeDelay}
	case errors.Is(err, ErrResultTooLarge), err == nil && response != nil && int64(len(response.Body)) > j.MaxResult:
		return c.newFailure(outcomeDeadLetter, 0, fmt.Errorf("%w (%d bytes)", ErrResultTooLarge, j.MaxResult))
	case errors.Is(err, ErrMalformed):
		return c.newFailure(outcomeDeadLetter, 0, err)
	case err != nil:
		return c.newFailure(outcomeFail, getRetryDelay(settings, c.attempt), err)
	case response == nil || !isValidStatus(response.Status):
		return c.newFailure(outcomeDeadLetter, 0, errors.New("the worker returned no response, or a status outside 200 to 999"))
	case !response.IsFinal():
		delay := max(getRetryDelay(settings, c.attempt), response.getRetryAfter())
		return c.newFailure(outcomeFail, delay, fmt.Errorf("the worker answered %d", response.Status))
	}
	return outcome{claim: c, kind: outcomeComplete, payload: response.Encode()}
}

func (w *Worker) callHandler(ctx context.Context, j *Job) (response *Response, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			w.Log.Error("a job's handler panicked", "panic", cause, "stack", string(debug.Stack()))
			err = errors.New("the handler panicked")
		}
	}()
	return w.Handler(ctx, j)
}

func (c *claim) newFailure(kind outcomeKind, delay time.Duration, err error) outcome {
	reason := err.Error()
	return outcome{c, kind, delay, []byte(strings.ToValidUTF8(reason[:min(len(reason), maxErrorLength)], ""))}
}

// getRetryDelay returns the delay after the given failed attempt. It doubles with each attempt,
// plus up to 50% of jitter so that jobs that failed together are not retried together.
func getRetryDelay(settings *Settings, attempt int) time.Duration {
	delay := settings.RetryBackoff.Duration()
	for ; attempt > 1 && delay < maxBackoff; attempt-- {
		delay *= 2
	}
	delay = min(delay, maxBackoff)
	return delay + rand.N(delay/2+1)
}

// getRetryAfter returns the response's Retry-After, up to maxBackoff. It is zero unless the header is a number of seconds.
func (r *Response) getRetryAfter() time.Duration {
	for _, header := range r.Headers {
		if strings.EqualFold(string(header.Name), "Retry-After") {
			seconds, _ := strconv.ParseUint(string(header.Value), 10, 32)
			return min(time.Duration(seconds)*time.Second, maxBackoff)
		}
	}
	return 0
}
