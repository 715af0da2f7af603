package httpwasm

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/foreign"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// gaugePrefix starts the pseudo-header names through which a guest reads gauges. Clients cannot send such names.
const gaugePrefix = ":gauge:"

func (c *call) getReadableHeaders(in *host.Instance, kind uint64) *foreign.HeaderMap {
	kind = uint64(uint32(kind))
	if kind > responseTrailers {
		in.Trap(fmt.Errorf("header kind is %d, expected 0 to %d", kind, responseTrailers))
	}
	return foreign.ChargeHeaderScan(in, c.getHeaderMap(kind))
}

func (c *call) getWritableHeaders(in *host.Instance, kind uint64) *foreign.HeaderMap {
	switch uint32(kind) {
	case requestHeaders:
		c.trapIfForwarded(in)
	case requestTrailers:
		c.trapIfForwarded(in)
		c.bufferRequestBody(int(c.env.MaxBody) + 1) // Trailers arrive after the body.
	}
	return c.getReadableHeaders(in, kind)
}

// getHeaderNames implements get_header_names(kind, buf, buf_limit). Names are unique, sorted and in lower case.
func (c *call) getHeaderNames(in *host.Instance, stack []uint64) {
	const sortFuelPerName = 200
	c.listBuffer, c.textBuffer = c.listBuffer[:0], c.textBuffer[:0]
	for _, f := range c.getReadableHeaders(in, stack[0]).Headers {
		start := len(c.textBuffer)
		switch {
		case f.HasName(foreign.Authority):
			c.textBuffer = append(c.textBuffer, "host"...)
		case foreign.IsPseudo(f.Name):
			continue
		default:
			c.textBuffer = foreign.AppendLower(c.textBuffer, f.Name)
		}
		c.listBuffer = append(c.listBuffer, c.textBuffer[start:])
	}
	in.ChargeFuel(int64(len(c.textBuffer) + sortFuelPerName*len(c.listBuffer)))
	slices.SortFunc(c.listBuffer, bytes.Compare)
	stack[0] = copyListToGuest(in, stack[1], stack[2], slices.CompactFunc(c.listBuffer, bytes.Equal))
}

// getHeaderValues implements get_header_values(kind, name, name_len, buf, buf_limit).
func (c *call) getHeaderValues(in *host.Instance, stack []uint64) {
	h, name := c.getReadableHeaders(in, stack[0]), foreign.CanonicalName(in.Bytes(stack[1], stack[2]))
	c.listBuffer = c.listBuffer[:0]
	if gauge, found := bytes.CutPrefix(name, []byte(gaugePrefix)); found {
		if value, fresh := foreign.LookupGauge(c.env, gauge); fresh {
			c.textBuffer = strconv.AppendFloat(c.textBuffer[:0], value, 'f', -1, 64)
			c.listBuffer = append(c.listBuffer, c.textBuffer)
		}
	}
	for _, f := range h.Headers {
		if httpmsg.EqualFold(f.Name, name) {
			c.listBuffer = append(c.listBuffer, f.Value)
		}
	}
	stack[0] = copyListToGuest(in, stack[3], stack[4], c.listBuffer)
}

// copyListToGuest writes items to buffer as NUL-terminated strings, if all fit in bufLimit bytes.
// It returns the item count in the high 32 bits and the total size in the low 32 bits.
func copyListToGuest(in *host.Instance, buffer, bufLimit uint64, items [][]byte) uint64 {
	size := uint64(len(items))
	for _, item := range items {
		size += uint64(len(item))
	}
	if size > 0 && size <= uint64(uint32(bufLimit)) {
		view := in.Bytes(buffer, size)[:0]
		for _, item := range items {
			view = append(append(view, item...), 0)
		}
	}
	return uint64(len(items))<<32 | size
}

func newHeaderWriter(write func(h *foreign.HeaderMap, name, value []byte) error) callFunc {
	return func(c *call, in *host.Instance, stack []uint64) {
		in.TrapOnError(write(c.getWritableHeaders(in, stack[0]), in.Bytes(stack[1], stack[2]), in.Bytes(stack[3], stack[4])))
	}
}

func (c *call) removeHeader(in *host.Instance, stack []uint64) {
	c.getWritableHeaders(in, stack[0]).Remove(in.Bytes(stack[1], stack[2]))
}
