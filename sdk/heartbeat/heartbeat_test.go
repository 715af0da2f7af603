package heartbeat_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/sdk/heartbeat"
)

// runFor runs instance for duration of fake time, and returns the payloads sent and Run's
// error. The sender returns sendErrors in order, and then nil.
func runFor(t *testing.T, duration time.Duration, instance heartbeat.Instance, sendErrors ...error) (payloads []string, err error) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), duration)
		defer cancel()
		err = heartbeat.Run(ctx, func(ctx context.Context, payload []byte) error {
			assert.NoError(t, ctx.Err(), "the sender's context outlives Run's")
			payloads = append(payloads, string(payload))
			if len(payloads) <= len(sendErrors) {
				return sendErrors[len(payloads)-1]
			}
			return nil
		}, instance)
	})
	return payloads, err
}

func TestRun_SendsAtEachIntervalAndDeregisters(t *testing.T) {
	metrics := map[string]float64{"backlog": 3, "ratio": math.NaN(), "rate": math.Inf(1)}
	payloads, err := runFor(t, 2500*time.Millisecond, heartbeat.Instance{
		Application: "shop", Name: "one", Every: time.Second, Figures: func() map[string]float64 { return metrics },
	})
	require.NoError(t, err)
	const prefix = `{"application":"shop","instance":"one","every":"1s",`
	const expected = prefix + `"figures":{"backlog":3}}`
	assert.Equal(t, []string{expected, expected, expected, prefix + `"goodbye":true}`}, payloads)
	assert.Len(t, metrics, 3, "the caller's map is not modified")
}

func TestRun_DefaultsNameToHostName(t *testing.T) {
	hostName, err := os.Hostname()
	require.NoError(t, err)
	payloads, err := runFor(t, time.Second, heartbeat.Instance{Application: "shop"})
	require.NoError(t, err)
	assert.JSONEq(t, fmt.Sprintf(`{"application": "shop", "instance": %q, "every": "5s"}`, hostName), payloads[0])
}

func TestRun_RejectsInvalidInstance(t *testing.T) {
	for expected, instance := range map[string]heartbeat.Instance{
		"Application is required":             {},
		"Every is 99ms, expected 100ms to 1h": {Application: "shop", Every: 99 * time.Millisecond},
		"Every is 2h0m0s":                     {Application: "shop", Every: 2 * time.Hour},
	} {
		payloads, err := runFor(t, time.Minute, instance)
		assert.ErrorContains(t, err, expected)
		assert.Empty(t, payloads)
	}
}

func TestRun_StopsIfFirstHeartbeatIsRefused(t *testing.T) {
	payloads, err := runFor(t, time.Minute, heartbeat.Instance{Application: "shop"}, heartbeat.ErrRefused)
	assert.ErrorIs(t, err, heartbeat.ErrRefused)
	assert.Len(t, payloads, 1)
}

func TestRun_ContinuesThroughOutageAndLogsItOnce(t *testing.T) {
	var output strings.Builder
	instance := heartbeat.Instance{Application: "shop", Every: time.Second, Log: slog.New(slog.NewTextHandler(&output, nil))}
	payloads, err := runFor(t, 4500*time.Millisecond, instance, io.EOF, heartbeat.ErrRefused, io.EOF)
	require.NoError(t, err)
	assert.Len(t, payloads, 6)
	assert.Regexp(t, `^.*heartbeats are failing.*\n.*heartbeats have recovered.*\n$`, output.String())
}

func TestToNode_PostsPayloadAndClassifiesStatus(t *testing.T) {
	for statusCode, isRefused := range map[int]bool{200: false, 400: true, 401: true, 429: false, 503: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			assert.NoError(t, err)
			assert.Equal(t, []string{"POST", "/api/v1/heartbeats", "Bearer secret", "{}"},
				[]string{r.Method, r.URL.Path, r.Header.Get("Authorization"), string(body)})
			http.Error(w, "detail", statusCode)
		}))
		t.Cleanup(server.Close)
		for _, adminURL := range []string{server.URL + "/", server.Listener.Addr().String()} {
			err := heartbeat.ToNode(adminURL, "secret\n")(t.Context(), []byte("{}"))
			assert.Equal(t, isRefused, errors.Is(err, heartbeat.ErrRefused), statusCode)
			if statusCode == http.StatusOK {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, "detail")
			}
		}
	}
}

func TestToRedis_AppendsToClusterStream(t *testing.T) {
	client := redistest.Start(t).NewClient()
	require.NoError(t, heartbeat.ToRedis(client, "production")(t.Context(), []byte("{}")))
	entries, err := client.XRange(t.Context(), "tidegate:v1:{production:instances}:inbox", "-", "+").Result()
	require.NoError(t, err)
	require.Len(t, entries, 1)
	assert.Equal(t, map[string]any{"json": "{}"}, entries[0].Values)
}
