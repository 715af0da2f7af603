package bench

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// newWrkDriver requests path over HTTP/1.1. script is Lua that shapes the request.
func newWrkDriver(path string, connectionCount int, script string) driver {
	return func(t testing.TB, url string, duration time.Duration) int {
		r := wrkLoad{URL: url + path, Connections: connectionCount, Duration: duration, Script: script}.run(t)
		require.Zero(t, cmp.Or(r.Refused, r.SocketErrors), "%+v", r)
		return r.Requests
	}
}

func driveRefusals(t testing.TB, url string, duration time.Duration) int {
	r := wrkLoad{URL: url, Connections: 64, Duration: duration}.run(t)
	require.Equal(t, r.Requests, r.Refused)
	return r.Requests
}

// driveFlood sends far more requests than the proxy's limit lets through to a slow service.
func driveFlood(t testing.TB, url string, duration time.Duration) int {
	r := wrkLoad{URL: url + "/slow", Connections: 512, Duration: duration}.run(t)
	require.Zero(t, r.SocketErrors)
	require.Greater(t, r.Refused, r.Requests*9/10)
	require.Less(t, r.Refused, r.Requests)
	return r.Requests
}

// runClients runs clientCount copies of client, and returns the sum of what they add to
// count. The context ends after duration.
func runClients(t testing.TB, clientCount int, duration time.Duration, client func(ctx context.Context, count *atomic.Int64) error) int {
	ctx, cancel := context.WithTimeout(context.Background(), duration)
	defer cancel()
	var count atomic.Int64
	var clients errgroup.Group
	for range clientCount {
		clients.Go(func() error { return client(ctx, &count) })
	}
	require.NoError(t, clients.Wait())
	return int(count.Load())
}

// driveWebSockets counts 100-byte messages that are echoed on 64 connections.
func driveWebSockets(t testing.TB, url string, duration time.Duration) int {
	return runClients(t, 64, duration, func(ctx context.Context, count *atomic.Int64) error {
		background := context.Background()
		conn, _, err := websocket.Dial(background, url+"/echo", nil) //nolint:bodyclose // The connection owns the body.
		if err != nil {
			return err
		}
		for message := make([]byte, 100); ctx.Err() == nil; count.Add(1) {
			if err := conn.Write(background, websocket.MessageBinary, message); err != nil {
				return err
			}
			if _, _, err := conn.Read(background); err != nil {
				return err
			}
		}
		return conn.CloseNow()
	})
}

// newTransport offers one key exchange, which every contender supports, so that all do the same work.
func newTransport() *http.Transport {
	return &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}}
}

// driveHandshakes sends each request on a new connection, with a full TLS handshake.
func driveHandshakes(t testing.TB, url string, duration time.Duration) int {
	transport := newTransport()
	transport.DisableKeepAlives = true
	return runClients(t, 16, duration, func(ctx context.Context, count *atomic.Int64) error {
		for ; ctx.Err() == nil; count.Add(1) {
			response, err := (&http.Client{Transport: transport}).Get(url)
			if err != nil {
				return err
			}
			_, err = io.Copy(io.Discard, response.Body)
			response.Body.Close()
			if err != nil || response.StatusCode != http.StatusOK {
				return fmt.Errorf("got status %d and error %w; expected status 200", response.StatusCode, err)
			}
		}
		return nil
	})
}

// newEventDriver counts the server-sent events of 96 streams. protocol is as in http.Response.Proto.
func newEventDriver(protocol string) driver {
	return func(t testing.TB, url string, duration time.Duration) int {
		return runClients(t, 96, duration, func(ctx context.Context, count *atomic.Int64) error {
			transport := newTransport()
			transport.ForceAttemptHTTP2 = protocol == "HTTP/2.0"
			defer transport.CloseIdleConnections()
			response, err := (&http.Client{Transport: transport}).Get(url + "/events")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK || response.Proto != protocol {
				return fmt.Errorf("got %s %d; expected %s 200", response.Proto, response.StatusCode, protocol)
			}
			for lines := bufio.NewScanner(response.Body); ctx.Err() == nil; {
				if !lines.Scan() {
					return cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
				}
				if strings.HasPrefix(lines.Text(), "data:") {
					count.Add(1)
				}
			}
			return nil
		})
	}
}
