package foreign_test

import (
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

func TestProxyWasm_MultiplexesRequestsOnInstances(t *testing.T) {
	p := proxyWasm.start(t, proxyWasm.buildGuest("", "", `(call $tag (i32.const 1))`), "")
	release := blockRequests(p, 5000)
	assert.LessOrEqual(t, p.Status().Instances, runtime.GOMAXPROCS(0))
	for _, o := range release() {
		require.Equal(t, "x", o.getHeader("x-tag"))
	}
}

func TestHTTPWasm_WaitsWhenPoolIsFull(t *testing.T) {
	p := httpWasm.start(t, httpWasm.buildGuest("", "", ""), "pool = '640KiB'")
	release := blockRequests(p, 10)
	var others sync.WaitGroup
	var served atomic.Int32
	for range 100 {
		others.Go(func() {
			if serve(p, newRequest(), echo).err == nil {
				served.Add(1)
			}
		})
	}
	assert.EqualValues(t, 640<<10, p.Status().MemoryBytes)
	release()
	others.Wait()
	assert.EqualValues(t, 100, served.Load())
	assert.EqualValues(t, 640<<10, p.Status().MemoryBytes)
}

func TestHTTPWasm_ReleasesInstanceBeforeResponseBody(t *testing.T) {
	p := httpWasm.start(t, httpWasm.buildGuest("", "", ""), "pool = '64KiB'")
	o := serve(p, newRequest(), handler(func(_ *exchange.Exchange, w exchange.ResponseWriter) error {
		require.NoError(t, w.WriteHeader(&httpmsg.ResponseHeader{Status: 200, BodyLength: httpmsg.UnknownLength}))
		require.NoError(t, serve(p, newRequest(), echo).err)
		return w.End(nil)
	}))
	assert.NoError(t, o.err)
}

func TestDecide_DoesNotModifyExchange(t *testing.T) {
	forEachABI(t, func(t *testing.T, a abi) {
		p := a.start(t, a.buildGuest("", `(call $tag (i32.const 0))`, ""), "pool = '64KiB'")
		for range 3 {
			ex := newRequest()
			assert.Zero(t, p.Decide(ex))
			assert.Empty(t, ex.Headers)
			ex.Finish()
		}
		assert.Equal(t, "x", serve(p, newRequest(), echo).getHeader("x-tag"))
	})
}

func TestDecide_DoesNotCountDryRun(t *testing.T) {
	forEachABI(t, func(t *testing.T, a abi) {
		p, ex := a.start(t, a.buildGuest("", "", ""), ""), newRequest()
		defer ex.Finish()
		p.Decide(ex)
		ex.DryRun = true
		p.Decide(ex)
		assert.EqualValues(t, 1, p.Status().Calls)
	})
}

// A discardWriter is a response writer that does nothing.
type discardWriter struct{ exchange.ResponseWriter }

func (discardWriter) WriteHeader(*httpmsg.ResponseHeader) error { return nil }
func (discardWriter) Write(p []byte) (int, error)               { return len(p), nil }
func (discardWriter) End(httpmsg.Headers) error                 { return nil }

// newRequestRunner returns a function that sends one small request through f.
func newRequestRunner(t testing.TB, f exchange.Filter) func() {
	headers := newRequest("User-Agent", "test", "Accept", "*/*", "Accept-Encoding", "gzip").Headers
	header := &httpmsg.ResponseHeader{Status: 204, Headers: headers}
	var w exchange.ResponseWriter = discardWriter{}
	next := handler(func(_ *exchange.Exchange, w exchange.ResponseWriter) error {
		return exchange.WriteResponse(w, header, nil, nil)
	})
	return func() {
		ex := newRequest()
		ex.Headers = append(ex.Headers, headers...)
		if err := f.Filter(ex, w, next); err != nil {
			t.Fatal(err)
		}
		ex.Finish()
	}
}

func readTrivialGuest(t testing.TB) string {
	text, err := os.ReadFile(filepath.Join(nodetest.FindModuleRoot(t), "bench", "testdata", "httpwasm.wat"))
	require.NoError(t, err)
	return string(text)
}

const tagBoth = `(call $tag (i32.const 0)) (call $tag (i32.const 1))`

func TestHTTPWasm_DoesNotAllocate(t *testing.T) {
	for _, text := range []string{readTrivialGuest(t), httpWasm.buildGuest("", tagBoth, `(drop (call $marked))`)} {
		runRequest := newRequestRunner(t, httpWasm.start(t, text, ""))
		// Under the race detector, sync.Pool drops items at random.
		testkit.WaitUntil(t, "a request allocates nothing", func() bool { return testing.AllocsPerRun(1, runRequest) == 0 })
	}
}

func BenchmarkFilter(b *testing.B) {
	for _, c := range []struct {
		name, text string
		abi
	}{
		{"http-wasm/trivial", readTrivialGuest(b), httpWasm},
		{"http-wasm/editing", httpWasm.buildGuest("", tagBoth, ""), httpWasm},
		{"Proxy-Wasm/editing", proxyWasm.buildGuest("", tagBoth, ""), proxyWasm},
	} {
		b.Run(c.name, func(b *testing.B) {
			runRequest := newRequestRunner(b, c.start(b, c.text, ""))
			b.ReportAllocs()
			for b.Loop() {
				runRequest()
			}
		})
	}
}
