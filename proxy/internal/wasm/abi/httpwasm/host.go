package httpwasm

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/foreign"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// listHostFuncs returns the functions of the "http_handler" module. The ABI has no error results, so misuse traps.
func listHostFuncs() []host.Func {
	return []host.Func{
		{Name: "enable_features", Signature: "i:i", Call: enableFeatures},
		{Name: "get_config", Signature: "ii:i", Call: getConfig},
		{Name: "log_enabled", Signature: "i:i", Call: logEnabled},
		{Name: "log", Signature: "iii:", Call: writeLog},
		newCallFunc("get_method", "ii:i", (*call).getMethod),
		newCallFunc("set_method", "ii:", (*call).setMethod),
		newCallFunc("get_uri", "ii:i", (*call).getURI),
		newCallFunc("set_uri", "ii:", (*call).setURI),
		newCallFunc("get_protocol_version", "ii:i", (*call).getProtocol),
		newCallFunc("get_source_addr", "ii:i", (*call).getSource),
		newCallFunc("get_status_code", ":i", (*call).getStatus),
		newCallFunc("set_status_code", "i:", (*call).setStatus),
		newCallFunc("get_header_names", "iii:I", (*call).getHeaderNames),
		newCallFunc("get_header_values", "iiiii:I", (*call).getHeaderValues),
		newCallFunc("set_header_value", "iiiii:", newHeaderWriter((*foreign.HeaderMap).Set)),
		newCallFunc("add_header_value", "iiiii:", newHeaderWriter((*foreign.HeaderMap).Add)),
		newCallFunc("remove_header", "iii:", (*call).removeHeader),
		newCallFunc("read_body", "iii:I", (*call).readBody),
		newCallFunc("write_body", "iii:", (*call).writeBody),
	}
}

// A callFunc is a host function that may be called only during a request.
type callFunc func(c *call, in *host.Instance, stack []uint64)

func newCallFunc(name, signature string, f callFunc) host.Func {
	return host.Func{Name: name, Signature: signature, Call: func(in *host.Instance, stack []uint64) {
		c := in.Data.(*guest).call
		if c == nil {
			in.Trap(fmt.Errorf("%s was called outside a request", name))
		}
		f(c, in, stack)
	}}
}

func (c *call) trapIfForwarded(in *host.Instance) {
	if c.isForwarded {
		in.Trap(errors.New("the request cannot be changed in handle_response"))
	}
}

// copyToGuest writes value to buffer if it fits in bufLimit bytes. It returns len(value) in either case.
func copyToGuest(in *host.Instance, buffer, bufLimit uint64, value []byte) uint64 {
	if len(value) > 0 && len(value) <= int(uint32(bufLimit)) {
		copy(in.Bytes(buffer, uint64(len(value))), value)
	}
	return uint64(len(value))
}

// enableFeatures enables features for the current request, or for all requests if called during startup.
func enableFeatures(in *host.Instance, stack []uint64) {
	const supported = featureBufferRequest | featureBufferResponse | featureTrailers
	g := in.Data.(*guest)
	enabled := &g.features
	if g.call != nil {
		enabled = &g.call.features
	}
	*enabled |= stack[0] & supported
	stack[0] = supported
}

func getConfig(in *host.Instance, stack []uint64) {
	stack[0] = copyToGuest(in, stack[0], stack[1], in.Data.(*guest).config)
}

// convertLogLevel converts an ABI log level, from -1 (debug) to 2 (error).
func convertLogLevel(level uint64) (_ slog.Level, known bool) {
	n := int32(level)
	return slog.Level(n) * (slog.LevelWarn - slog.LevelInfo), n >= -1 && n <= 2
}

func logEnabled(in *host.Instance, stack []uint64) {
	level, known := convertLogLevel(stack[0])
	stack[0] = 0
	if known && in.Env.IsLogEnabled(level) {
		stack[0] = 1
	}
}

func writeLog(in *host.Instance, stack []uint64) {
	if level, known := convertLogLevel(stack[0]); known {
		in.Log(level, in.Bytes(stack[1], stack[2]))
	}
}

func (c *call) getMethod(in *host.Instance, stack []uint64) {
	stack[0] = copyToGuest(in, stack[0], stack[1], c.getPseudoHeader(foreign.Method, c.ex.Method))
}

func (c *call) getURI(in *host.Instance, stack []uint64) {
	stack[0] = copyToGuest(in, stack[0], stack[1], c.getPseudoHeader(foreign.Path, c.ex.Target))
}

// getPseudoHeader returns the pseudo-header called name if the request's header map is loaded,
// and received otherwise. Most guests edit nothing, so this avoids loading the map.
func (c *call) getPseudoHeader(name string, received []byte) []byte {
	if value, loaded := c.headerMaps[requestHeaders].Headers.Get(name); loaded {
		return value
	}
	return received
}

var methodName, pathName = []byte(foreign.Method), []byte(foreign.Path)

func (c *call) setMethod(in *host.Instance, stack []uint64) {
	in.TrapOnError(c.getWritableHeaders(in, requestHeaders).Set(methodName, in.Bytes(stack[0], stack[1])))
}

// setURI implements set_uri. An empty path means "/", and an absolute URI contributes only its path and query.
func (c *call) setURI(in *host.Instance, stack []uint64) {
	target := in.Bytes(stack[0], stack[1])
	if scheme, rest, found := bytes.Cut(target, []byte("://")); found && http1.IsValidName(scheme) {
		target = nil
		if index := bytes.IndexAny(rest, "/?"); index >= 0 {
			target = rest[index:]
		}
	}
	if len(target) == 0 || target[0] == '?' {
		c.textBuffer = append(append(c.textBuffer[:0], '/'), target...)
		target = c.textBuffer
	}
	in.TrapOnError(c.getWritableHeaders(in, requestHeaders).Set(pathName, target))
}

func (c *call) getProtocol(in *host.Instance, stack []uint64) {
	c.textBuffer = append(c.textBuffer[:0], c.ex.Protocol.String()...)
	if c.ex.Protocol == exchange.HTTP2 {
		c.textBuffer = append(c.textBuffer, ".0"...)
	}
	stack[0] = copyToGuest(in, stack[0], stack[1], c.textBuffer)
}

func (c *call) getSource(in *host.Instance, stack []uint64) {
	c.textBuffer = foreign.AppendSourceAddress(c.textBuffer[:0], c.ex.Client)
	stack[0] = copyToGuest(in, stack[0], stack[1], c.textBuffer)
}

func (c *call) getStatus(in *host.Instance, stack []uint64) {
	stack[0] = uint64(c.getReadableHeaders(in, responseHeaders).Status())
}

func (c *call) setStatus(in *host.Instance, stack []uint64) {
	in.TrapOnError(c.getWritableHeaders(in, responseHeaders).SetStatus(uint32(stack[0])))
}
