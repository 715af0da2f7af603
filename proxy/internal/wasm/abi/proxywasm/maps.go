package proxywasm

import (
	"encoding/binary"
	"fmt"
	"log/slog"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/foreign"
)

// The proxy_map_type_t values. The gRPC maps, 4 and 5, are always empty.
const (
	requestHeaders   = 0
	requestTrailers  = 1
	responseHeaders  = 2
	responseTrailers = 3
	callHeaders      = 6
	callTrailers     = 7
)

// withHeaderMap adapts f by resolving the first argument to a header map. A map that is currently
// unavailable reads as empty and discards writes, because the Rust SDK panics on any error status.
func withHeaderMap(f func(w *worker, h *foreign.HeaderMap, args []uint64) status) hostFunc {
	return func(w *worker, args []uint64) status {
		var h *foreign.HeaderMap
		switch kind := uint32(args[0]); {
		case kind > callTrailers:
			return statusBadArgument
		case w.stream != nil && (kind == requestHeaders || kind == responseHeaders):
			h = &w.getFlow(kind / responseHeaders).headers
		case w.stream != nil && (kind == requestTrailers || kind == responseTrailers):
			h = &w.getFlow(kind / responseHeaders).trailers
		case w.callResponse != nil && kind == callHeaders:
			h = &w.callResponse.headers
		case w.callResponse != nil && kind == callTrailers:
			h = &w.callResponse.trailers
		default:
			h = new(foreign.HeaderMap)
		}
		return f(w, foreign.ChargeHeaderScan(w.instance, h), args[1:])
	}
}

// checkArgument returns statusOK if err is nil. Otherwise it logs err, which a status cannot carry, and returns statusBadArgument.
func (w *worker) checkArgument(err error) status {
	if err == nil {
		return statusOK
	}
	w.instance.Log(slog.LevelWarn, []byte("invalid argument in host call: "+err.Error()))
	return statusBadArgument
}

func (w *worker) getMapSize(h *foreign.HeaderMap, args []uint64) status {
	w.buffer = appendPairs(w.buffer[:0], h.Headers)
	w.instance.ChargeFuel(int64(len(w.buffer)))
	w.put32(args[0], uint32(len(w.buffer)))
	return statusOK
}

func (w *worker) getPairs(h *foreign.HeaderMap, args []uint64) status {
	w.buffer = appendPairs(w.buffer[:0], h.Headers)
	return w.copyToGuest(w.buffer, args[0], args[1])
}

func (w *worker) setPairs(h *foreign.HeaderMap, args []uint64) status {
	return w.checkArgument(w.readHeaders(h, args[0], args[1]))
}

// readHeaders replaces the content of h with the serialized map in guest memory. On error h is unchanged.
func (w *worker) readHeaders(h *foreign.HeaderMap, pointer, length uint64) error {
	headers, err := parsePairs(w.instance.Bytes(pointer, length))
	if err != nil {
		return err
	}
	return h.Replace(headers)
}

func (w *worker) getValue(h *foreign.HeaderMap, args []uint64) status {
	value, found := h.Get(w.instance.Bytes(args[0], args[1]))
	if !found {
		return statusNotFound
	}
	return w.copyToGuest(value, args[2], args[3])
}

func (w *worker) addValue(h *foreign.HeaderMap, args []uint64) status {
	return w.checkArgument(h.Add(w.instance.Bytes(args[0], args[1]), w.instance.Bytes(args[2], args[3])))
}

func (w *worker) replaceValue(h *foreign.HeaderMap, args []uint64) status {
	return w.checkArgument(h.Set(w.instance.Bytes(args[0], args[1]), w.instance.Bytes(args[2], args[3])))
}

func (w *worker) removeValue(h *foreign.HeaderMap, args []uint64) status {
	h.Remove(w.instance.Bytes(args[0], args[1]))
	return statusOK
}

// appendPairs serializes headers in the ABI's map format, with names in lower case.
func appendPairs(dst []byte, headers httpmsg.Headers) []byte {
	return serializePairs(dst, headers, foreign.AppendLower)
}

// appendPairsVerbatim is appendPairs for a map whose keys are case-sensitive.
func appendPairsVerbatim(dst []byte, pairs httpmsg.Headers) []byte {
	return serializePairs(dst, pairs, func(dst, name []byte) []byte { return append(dst, name...) })
}

// serializePairs appends the count, the lengths of each name and value, and then each name and value with a terminating NUL.
func serializePairs(dst []byte, headers httpmsg.Headers, appendName func(dst, name []byte) []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(headers)))
	for _, f := range headers {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(len(f.Name)))
		dst = binary.LittleEndian.AppendUint32(dst, uint32(len(f.Value)))
	}
	for _, f := range headers {
		dst = append(appendName(dst, f.Name), 0)
		dst = append(append(dst, f.Value...), 0)
	}
	return dst
}

var errMalformedPairs = fmt.Errorf("serialized header map is malformed or exceeds %d bytes", foreign.MaxWrittenBytes)

// parsePairs parses the format of appendPairs. The returned headers alias data.
func parsePairs(data []byte) (httpmsg.Headers, error) {
	const word = 4
	if len(data) <= 1 { // The two short forms of an empty map.
		return nil, nil
	}
	if len(data) < word || len(data) > foreign.MaxWrittenBytes {
		return nil, errMalformedPairs
	}
	start := word + 2*word*int64(binary.LittleEndian.Uint32(data))
	if start > int64(len(data)) {
		return nil, errMalformedPairs
	}
	var headers httpmsg.Headers
	for sizes, text := data[word:start], data[start:]; len(sizes) > 0; sizes = sizes[2*word:] {
		name, value := int64(binary.LittleEndian.Uint32(sizes)), int64(binary.LittleEndian.Uint32(sizes[word:]))
		if name+value+2 > int64(len(text)) {
			return nil, errMalformedPairs
		}
		headers.Add(text[:name], text[name+1:][:value])
		text = text[name+value+2:]
	}
	return headers, nil
}
