package jobqueue

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

func newTestHandler() *EnqueueHandler {
	return NewEnqueueHandler(nil, &config.Route{Path: "/calc", Wait: 10 * time.Second}, nil)
}

func newPreferExchange(value string) *exchange.Exchange {
	return &exchange.Exchange{Headers: httpmsg.Headers{httpmsg.Header(newHeader("prefer", value))}}
}

func TestGetWait_PreferOnlyShortens(t *testing.T) {
	for value, seconds := range map[string]time.Duration{
		"": 10, "respond-async": 0, "return=minimal, Respond-Async; x=1": 0, "respond-async, wait=3": 3,
		`wait = "2"`: 2, "wait=99": 10, "wait=-1": 10, "wait=99999999999999999999": 10,
	} {
		require.Equal(t, seconds*time.Second, newTestHandler().getWait(newPreferExchange(value)), value)
	}
}

func FuzzPrefer(f *testing.F) {
	f.Add("respond-async, wait=3")
	f.Fuzz(func(t *testing.T, value string) {
		wait := newTestHandler().getWait(newPreferExchange(value))
		require.True(t, wait >= 0 && wait <= 10*time.Second)
	})
}

func TestReadBody_BoundsEachBodyAndTheTotal(t *testing.T) {
	q := new(Queue)
	read := func(size int) ([]byte, error) {
		r := reservation{total: &q.incoming}
		defer r.release()
		return r.readBody(&exchange.Exchange{Body: strings.NewReader(strings.Repeat("x", size)), BodyLength: httpmsg.UnknownLength}, 10000)
	}
	body, err := read(10000)
	require.NoError(t, err)
	require.Len(t, body, 10000)
	_, err = read(10001)
	require.ErrorContains(t, err, "larger than 10000 bytes")
	require.Zero(t, q.incoming.Load())
	q.incoming.Store(maxBuffered)
	_, err = read(1)
	require.ErrorIs(t, err, pendingFull)
}

func TestParseItems_AcceptsOneThousand(t *testing.T) {
	specs, err := parseItems([]byte("[" + strings.Repeat("{},", maxBatchItems-1) + "{}]"))
	require.NoError(t, err)
	require.Len(t, specs, maxBatchItems)
	_, err = parseItems([]byte("[" + strings.Repeat("{},", maxBatchItems) + "{}]"))
	require.ErrorContains(t, err, "at most 1000")
}

func FuzzParseItems(f *testing.F) {
	f.Add(`{"jobs": [{"id": "a", "method": "put", "path": "/calc/x", "headers": {"A": "b"}, "body": {"n": 1}}, null]}`)
	f.Fuzz(func(t *testing.T, text string) {
		specs, _ := parseItems([]byte(text))
		for i := range specs {
			require.True(t, json.Valid(specs[i].ID))
			ex := new(exchange.Exchange)
			if newTestHandler().initItemExchange(ex, new(exchange.Exchange), nil, &specs[i]) != nil {
				continue
			}
			require.NotContains(t, string(ex.Method)+string(ex.Target), "\n")
			for _, f := range ex.Headers {
				require.True(t, http1.IsValidName(f.Name) && http1.IsValidValue(f.Value))
			}
		}
	})
}
