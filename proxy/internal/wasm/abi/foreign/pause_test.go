package foreign_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// pausingGuest pauses each request and ticks once a second. A tick resumes the latest request
// that had only the four pseudo-headers. A request with two more headers is closed.
const pausingGuest = `(module
	(import "env" "proxy_set_tick_period_milliseconds" (func $period (param i32) (result i32)))
	(import "env" "proxy_set_effective_context" (func $context (param i32) (result i32)))
	(import "env" "proxy_continue_stream" (func $continue (param i32) (result i32)))
	(import "env" "proxy_close_stream" (func $close (param i32) (result i32)))
	(memory (export "memory") 1) (global $paused (mut i32) (i32.const 0))
	(func (export "proxy_abi_version_0_2_1"))
	(func (export "proxy_on_configure") (param i32 i32) (result i32) (i32.eqz (call $period (i32.const 1000))))
	(func (export "proxy_on_request_headers") (param i32) (param $header_count i32) (param i32) (result i32)
		(if (i32.eq (local.get $header_count) (i32.const 4)) (then (global.set $paused (local.get 0))))
		(if (i32.eq (local.get $header_count) (i32.const 6)) (then (drop (call $close (i32.const 0)))))
		(i32.const 1))
	(func (export "proxy_on_tick") (param i32) (drop (call $context (global.get $paused))) (drop (call $continue (i32.const 0)))))`

func withPausingGuest(t *testing.T, test func(*testing.T, host.FilterPlugin)) {
	p, version, err := proxyWasm.prepare(t, pausingGuest, "")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		p.Install(version)
		test(t, host.FilterPlugin{Plugin: p})
		require.NoError(t, p.Close())
	})
}

func TestPause_ResumesAfterPluginIsReplaced(t *testing.T) {
	withPausingGuest(t, func(t *testing.T, p host.FilterPlugin) {
		require.NoError(t, p.Close())
		start := time.Now()
		assert.NoError(t, serve(p, newRequest(), echo).err)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestPause_TimesOut(t *testing.T) {
	withPausingGuest(t, func(t *testing.T, p host.FilterPlugin) {
		start := time.Now()
		assert.ErrorIs(t, serve(p, newRequest("A", "1"), echo).err, exchange.ErrRefused)
		assert.Equal(t, time.Minute, time.Since(start))
		assert.Contains(t, p.Status().LastFailure.Error, "paused for 1m0s")
	})
}

func TestCloseStream_ShedsRequest(t *testing.T) {
	withPausingGuest(t, func(t *testing.T, p host.FilterPlugin) {
		assert.Equal(t, "plugin closed the stream", serve(p, newRequest("A", "1", "B", "2"), echo).verdict.Reason)
	})
}

func TestTrap_FailsPausedRequestsOfSameInstance(t *testing.T) {
	pausesOrTraps := proxyWasm.buildGuest(trap, attackIfMarked+`(return (i32.const 1))`, "")
	for onError, expected := range map[string]error{"shed": exchange.ErrRefused, "admit": nil} {
		p := proxyWasm.start(t, pausesOrTraps, "pool = '64KiB'\non_error = '"+onError+"'")
		paused := make(chan error)
		go func() { paused <- serve(p, newRequest(), echo).err }()
		testkit.WaitUntil(t, "the request is paused", func() bool { return p.Status().Calls == 1 })
		assert.ErrorIs(t, serve(p, newRequest("X-Mark", "1"), echo).err, expected)
		assert.ErrorIs(t, <-paused, expected)
		assert.EqualValues(t, 1, p.Status().Failures)
		assert.EqualValues(t, 2, p.Status().Undecided)
	}
}

// A disconnectingPeer is a client that disconnects after five seconds.
type disconnectingPeer struct{ exchange.Peer }

func (disconnectingPeer) WatchDisconnect(onDisconnect func()) func() {
	timer := time.AfterFunc(5*time.Second, onDisconnect)
	return func() { timer.Stop() }
}

func TestPause_EndsOnClientDisconnect(t *testing.T) {
	withPausingGuest(t, func(t *testing.T, p host.FilterPlugin) {
		ex := newRequest("A", "1")
		ex.Peer = disconnectingPeer{}
		assert.EqualError(t, serve(p, ex, echo).err, "client left")
		assert.Zero(t, p.Status().Failures)
	})
}
