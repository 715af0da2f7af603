package httpwasm

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/foreign"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// The ABI's body_kind values.
const (
	requestBody = iota
	responseBody
)

// A body holds the bytes that a guest has read from a message body, and any replacement that it wrote.
type body struct {
	buffered   []byte // The bytes received so far. They are still forwarded after the guest reads them.
	offset     int    // The guest's read position in buffered.
	isComplete bool
	isOverread bool  // The guest read past the buffered part of a response that exceeds max_body.
	readErr    error // An error reading from the client, which the guest sees as EOF.

	written    []byte
	isReplaced bool
}

// bufferRequestBody reads the request body until n bytes past the guest's offset are buffered, or until EOF.
func (c *call) bufferRequestBody(n int) {
	b, limit := &c.request, int(c.env.MaxBody)
	b.isComplete = b.isComplete || c.ex.Body == nil || c.w == nil || c.isForwarded
	if b.isComplete {
		return
	}
	buffered, missing := bytes.NewBuffer(b.buffered), min(b.offset+n, limit+1)-len(b.buffered)
	_, err := io.CopyN(buffered, c.ex.Body, int64(missing))
	b.buffered, b.isComplete = buffered.Bytes(), err != nil || buffered.Len() > limit
	switch {
	case len(b.buffered) > limit:
		b.readErr = exchange.BodyTooLarge.Wrap(fmt.Errorf("plugin %s reads at most %d bytes", c.env.Name, limit))
	case err == io.EOF: //nolint:errorlint // A wrapped EOF is a read error.
		h := c.getHeaderMap(requestTrailers)
		h.Headers = append(h.Headers, c.ex.Trailers...)
	default:
		b.readErr = err
	}
}

// restore prepends the buffered bytes to ex.Body, so that the upstream receives the original body.
func (b *body) restore(ex *exchange.Exchange) {
	switch {
	case len(b.buffered) == 0:
	case b.isComplete:
		ex.Body = bytes.NewReader(b.buffered)
	default:
		ex.Body = io.MultiReader(bytes.NewReader(b.buffered), ex.Body)
	}
}

// applyToRequest sets ex's body and trailers to the guest's versions, if it changed them.
func (b *body) applyToRequest(ex *exchange.Exchange, trailers *foreign.HeaderMap) {
	if !b.isReplaced && (!trailers.IsEdited || !b.isComplete) {
		b.restore(ex)
		return
	}
	content := b.buffered
	if b.isReplaced {
		content = b.written
	}
	ex.Trailers = trailers.AppendEndToEnd(nil)
	foreign.SetRequestBody(ex, content)
}

// selectBody returns the body for a body_kind, and traps if that body is unavailable.
func (c *call) selectBody(in *host.Instance, kind uint64) *body {
	switch {
	case uint32(kind) == requestBody:
		return &c.request
	case uint32(kind) != responseBody:
		in.Trap(fmt.Errorf("body kind is %d, expected 0 (request) or 1 (response)", uint32(kind)))
	case c.isForwarded && c.features&featureBufferResponse == 0:
		in.Trap(errors.New("accessing the response body in handle_response requires the buffer_response feature"))
	}
	return &c.response
}

// readBody implements read_body(kind, buf, buf_limit). The result has the length, and the EOF flag in bit 32.
func (c *call) readBody(in *host.Instance, stack []uint64) {
	b, bufLimit := c.selectBody(in, stack[0]), int(uint32(stack[2]))
	if bufLimit == 0 {
		in.Trap(errors.New("read_body: buf_limit must be greater than 0"))
	}
	if b == &c.request {
		c.bufferRequestBody(bufLimit)
	}
	isPartialResponse := b == &c.response && c.isForwarded && !b.isComplete
	if isPartialResponse && b.offset == len(b.buffered) {
		b.isOverread = true
	}
	part := b.buffered[b.offset:min(len(b.buffered), b.offset+bufLimit)]
	b.offset += len(part)
	in.AddFuel(in.Env.ComputeBodyFuel(len(part)))
	stack[0] = uint64(copy(in.Bytes(stack[1], uint64(len(part))), part))
	if b.offset == len(b.buffered) && (b.isComplete || b.isOverread || b == &c.response && !c.isForwarded) {
		stack[0] |= 1 << 32
	}
}

func (c *call) writeBody(in *host.Instance, stack []uint64) {
	b, part := c.selectBody(in, stack[0]), in.Bytes(stack[1], stack[2])
	if b == &c.request {
		c.trapIfForwarded(in)
	}
	in.TrapOnError(foreign.CheckBodySize(c.env, len(b.written)+len(part)))
	b.written, b.isReplaced = append(b.written, part...), true
}
