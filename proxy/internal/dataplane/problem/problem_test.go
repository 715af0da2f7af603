package problem

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
)

func captureResponse(t *testing.T, ex *exchange.Exchange) *exchange.Capture {
	w := &exchange.Capture{Limit: 1 << 10}
	require.NoError(t, FromVerdict(&ex.Verdict).Send(ex, w))
	return w
}

func TestSend_JittersRetryAfterExceptFor429(t *testing.T) {
	for status, expected := range map[int][]string{503: {"4", "5", "6"}, 429: {"4"}} {
		seen := map[string]bool{}
		for range 300 {
			wait, _ := captureResponse(t, &exchange.Exchange{Verdict: exchange.Verdict{Status: status, RetryAfter: 3001 * time.Millisecond}}).Header.Headers.Get("Retry-After")
			seen[string(wait)] = true
		}
		assert.Equal(t, expected, slices.Sorted(maps.Keys(seen)))
	}
}

func TestSend_EscapesDetail(t *testing.T) {
	const detail = "<b>\"100%\"\r\né"
	ex := &exchange.Exchange{Protocol: exchange.HTTP2, RefusalDetail: detail}
	assert.Equal(t, detail, gjson.GetBytes(captureResponse(t, ex).Body, "detail").String())
	ex.Headers.Add([]byte("Accept"), []byte("text/html"))
	assert.Contains(t, string(captureResponse(t, ex).Body), "&lt;b&gt;")
	ex.Headers.Add([]byte("Content-Type"), []byte("application/grpc+proto"))
	message, _ := captureResponse(t, ex).Header.Headers.Get("Grpc-Message")
	assert.Equal(t, "%3Cb%3E%22100%25%22%0D%0A%C3%A9", string(message))
}

func TestSend_RefusalHeadersOverrideAllButContentType(t *testing.T) {
	ex := new(exchange.Exchange)
	for _, name := range []string{"Date", "Cache-Control", "Retry-After", "Content-Type", "Link", "Link"} {
		ex.RefusalHeaders.Add([]byte(name), []byte("x"))
	}
	assert.Equal(t, "Date: x\r\nCache-Control: x\r\nProxy-Status: tidegate; error=destination_unavailable\r\n"+
		"Content-Type: application/problem+json\r\nRetry-After: x\r\nLink: x\r\nLink: x\r\n", string(http1.AppendHeaders(nil, captureResponse(t, ex).Header.Headers)))
}

func TestFromError_CoversEveryErrorCode(t *testing.T) {
	for code := exchange.Internal; code <= exchange.Truncated; code++ {
		p := FromError(code.Wrap(nil))
		assert.Equal(t, code.IsUpstreamError() || code <= exchange.OutOfSockets, p.Status >= 500, code.String())
		assert.NotEmpty(t, p.Type, code.String())
	}
}
