package transport

import (
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

func TestHasConnectionAuth_MatchesSchemeInAnyCase(t *testing.T) {
	for value, expected := range map[string]bool{
		"NTLM TlRM": true, " ntlm\tTlRM": true, "Negotiate YII": true, "Nego2 x": true, "KERBEROS x": true, "Bearer NTLM": false, "": false,
	} {
		var headers httpmsg.Headers
		headers.Add([]byte("Authorization"), []byte("Basic eA=="))
		headers.Add([]byte("authorization"), []byte(value))
		assert.Equal(t, expected, HasConnectionAuth(headers), value)
	}
}

func TestParseGRPCTimeout_AcceptsOnlyDigitsAndUnit(t *testing.T) {
	for value, expected := range map[string]time.Duration{
		"2H": 2 * time.Hour, "10M": 10 * time.Minute, "1S": time.Second, "5m": 5 * time.Millisecond, "7u": 7000, "99999999n": 99999999,
		"": 0, "S": 0, "10": 0, "-1S": 0, "+1S": 0, "1s": 0, "100000000n": 0,
	} {
		assert.Equal(t, expected, parseGRPCTimeout([]byte(value)), value)
	}
	assert.Greater(t, monotime.Now().Add(parseGRPCTimeout([]byte("99999999H"))), monotime.Now())
}

func TestIsIdle_AppliesDefaultTimeoutsToStreamsOnly(t *testing.T) {
	const never = 0
	for name, tc := range map[string]struct {
		progress      bodyProgress
		isGRPC        bool
		grpcTimeout   time.Duration
		isRequestOpen bool
		expected      time.Duration
	}{
		"no header":             {expected: never},
		"page with some HTML":   {progress: bodyProgress{bodySize: 100}, expected: never},
		"stream without data":   {progress: bodyProgress{isStream: true}, expected: 30 * time.Second},
		"stream with data":      {progress: bodyProgress{isStream: true, bodySize: 1}, expected: 2 * time.Second},
		"unary gRPC":            {isGRPC: true, grpcTimeout: time.Minute, expected: never},
		"gRPC without deadline": {isGRPC: true, expected: 30 * time.Second},
		"gRPC, long deadline":   {isGRPC: true, grpcTimeout: time.Hour, expected: 30 * time.Second},
		"gRPC, open request":    {isGRPC: true, grpcTimeout: time.Minute, isRequestOpen: true, expected: 30 * time.Second},
	} {
		r := new(Request)
		r.options = Options{Timeouts: config.RouteForwarding{ResponseTimeout: time.Minute}, IdleTimeouts: DefaultIdleTimeouts}
		r.bodyProgress, r.IsGRPC, r.grpcTimeout = tc.progress, tc.isGRPC, tc.grpcTimeout
		if tc.isRequestOpen {
			r.upload = new(Upload)
		}
		if tc.expected == never {
			assert.False(t, r.isIdle(time.Hour), name)
		} else {
			assert.False(t, r.isIdle(tc.expected-1), name)
			assert.True(t, r.isIdle(tc.expected), name)
		}
	}
}

func TestUpload_IsClientPacedOnlyBySubstantialWait(t *testing.T) {
	body := Upload{}
	body.waitTime.Store(int64(40 * time.Millisecond))
	assert.True(t, body.isClientPaced(100*time.Millisecond))
	assert.False(t, body.isClientPaced(time.Second), "the wait is a small part of the duration")
	body.waitTime.Store(int64(time.Millisecond))
	assert.False(t, body.isClientPaced(2*time.Millisecond))
}

func TestPoll_NoticesDisconnectWithin100Milliseconds(t *testing.T) {
	r := new(Request)
	for _, silence := range []time.Duration{0, time.Second, 10 * time.Second} {
		assert.LessOrEqual(t, r.GetPollInterval(monotime.Instant(silence)), 100*time.Millisecond)
	}
	assert.Equal(t, maxPollInterval, r.GetPollInterval(monotime.Instant(time.Hour)))
}

func TestWrapDialError_SeparatesLocalShortageFromRefusal(t *testing.T) {
	for errno, expected := range map[syscall.Errno]exchange.ErrorCode{
		syscall.EMFILE: exchange.OutOfSockets, syscall.ENFILE: exchange.OutOfSockets, syscall.EADDRNOTAVAIL: exchange.OutOfSockets,
		syscall.ENOBUFS: exchange.OutOfSockets, syscall.ECONNREFUSED: exchange.Unreachable, syscall.ETIMEDOUT: exchange.ConnectTimeout,
	} {
		err := wrapDialError(exchange.Unreachable, &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", errno)})
		assert.Equal(t, expected, GetErrorCode(err), errno)
	}
}
