// Package foreign holds the code shared by the http-wasm and Proxy-Wasm adapters: the header maps
// that guests edit, fuel and size limits for bodies, and the verdicts for local replies.
package foreign

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/netip"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/problem"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

const (
	fuelPerHeader = 16
	// maxGrowth is how many times max_body a guest may write, so that a client
	// cannot make a guest that expands bodies fail by sending a maximal one.
	maxGrowth = 4
)

// GetMaxWrittenBodySize returns the maximum size of a guest-written body, in bytes.
func GetMaxWrittenBodySize(env *host.Env) int64 { return maxGrowth * int64(env.MaxBody) }

// CheckBodySize returns an error if a guest-written body of size bytes is too large.
func CheckBodySize(env *host.Env, size int) error {
	if int64(size) > GetMaxWrittenBodySize(env) {
		return fmt.Errorf("plugin wrote a body of %d bytes, expected at most %d times max_body (%v)", size, maxGrowth, env.MaxBody)
	}
	return nil
}

// ComputeHeaderFuel returns the extra fuel for inspecting ex's target and headers, which a WAF scans like a body.
func ComputeHeaderFuel(env *host.Env, ex *exchange.Exchange) int64 {
	size := len(ex.Target)
	for _, header := range ex.Headers {
		size += len(header.Name) + len(header.Value)
	}
	return env.ComputeBodyFuel(size)
}

// ChargeHeaderScan charges fuel for one linear scan of h, and returns h.
func ChargeHeaderScan(in *host.Instance, h *HeaderMap) *HeaderMap {
	in.ChargeFuel(fuelPerHeader * int64(len(h.Headers)))
	return h
}

// EncodeConfig returns the guest's configuration: config as JSON, or else config_text.
func EncodeConfig(env *host.Env) ([]byte, error) {
	if !env.HasConfig {
		return []byte(env.ConfigText), nil
	}
	return json.Marshal(env.Config)
}

// LookupGauge returns the value of the gate's gauge called name. isFresh is false if it is stale or not listed.
func LookupGauge(env *host.Env, name []byte) (value float64, isFresh bool) {
	for _, g := range env.WatchedGauges {
		if g.Name() == string(name) {
			return g.Value()
		}
	}
	return 0, false
}

// AppendSourceAddress appends client as "address:0". Both ABIs require a port,
// but the port of a client behind trusted proxies is unknown.
func AppendSourceAddress(dst []byte, client netip.Addr) []byte {
	return netip.AddrPortFrom(client, 0).AppendTo(dst)
}

// VerdictForReply returns the verdict for a plugin's local reply: shed if status is 400 or above, otherwise admit.
func VerdictForReply(status int) exchange.Verdict {
	if status < http.StatusBadRequest {
		return exchange.Verdict{}
	}
	return exchange.Verdict{Action: exchange.Shed, Status: status, Reason: "plugin replied"}
}

// ApplyVerdict passes ex to next if v admits it, and rejects it otherwise.
func ApplyVerdict(v exchange.Verdict, ex *exchange.Exchange, w exchange.ResponseWriter, next exchange.Handler) error {
	if v.Action != exchange.Admit {
		return ex.Refuse(v)
	}
	return next.Serve(ex, w)
}

// FilterError renders the proxy's response to err, with which the rest of a route failed before it wrote
// a response header, and calls send with it, so that a plugin sees that response like an upstream's.
func FilterError(ex *exchange.Exchange, err error, send func(*exchange.Capture) error) error {
	if ex.Peer == nil {
		return err // An item of a batch, whose error fails the whole batch.
	}
	if ex.Verdict.Action == exchange.Defer {
		ex.Verdict.Action = exchange.Shed // The job was not stored.
	}
	response := exchange.Capture{Limit: math.MaxInt64}
	if err := problem.WriteError(ex, &response, err); err != nil {
		return err
	}
	status := ex.Status
	ex.Status = 0 // Nothing has been sent yet.
	err = send(&response)
	if ex.Status == http.StatusOK && ex.IsGRPC() {
		ex.Status = status
	}
	return err
}

// BodyLength returns the length to declare for a complete body. It is UnknownLength
// if there are trailers, because HTTP/1.1 sends trailers only with chunked encoding.
func BodyLength(body []byte, trailers httpmsg.Headers) int64 {
	if len(trailers) > 0 {
		return httpmsg.UnknownLength
	}
	return int64(len(body))
}

// SetRequestBody replaces ex's body with the complete content. ex.Trailers must already be final.
func SetRequestBody(ex *exchange.Exchange, content []byte) {
	ex.Body, ex.BodyLength = bytes.NewReader(content), BodyLength(content, ex.Trailers)
}

// Upgrade forwards a protocol upgrade to w, the response writer that a filter wraps.
func Upgrade(w exchange.ResponseWriter, header *httpmsg.ResponseHeader, protocol []byte) (net.Conn, error) {
	upgrader, ok := w.(exchange.Upgrader)
	if !ok {
		return nil, exchange.BadResponse.Wrap(errors.New("upstream switched protocols, but the client connection cannot be upgraded"))
	}
	return upgrader.Upgrade(header, protocol)
}
