package proxywasm

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/foreign"
)

// requestInfo is a copy of the exchange fields, other than headers, that properties expose.
type requestInfo struct {
	route, upstream, server string
	id, tenant              []byte
	client                  netip.Addr
	connection              exchange.Connection
	isGRPC                  bool
	responseDetails         string // Envoy's response.code_details.
	protocol                exchange.Protocol
	priority                exchange.Priority
	arrivedAt, endedAt      monotime.Instant
	status                  int
	bytesIn, bytesOut       int64
}

func newRequestInfo(ex *exchange.Exchange) requestInfo {
	info := requestInfo{
		route: ex.Route, id: ex.RequestID, tenant: ex.Tenant, client: ex.Client,
		connection: ex.Connection, isGRPC: ex.IsGRPC(),
		protocol: ex.Protocol, priority: ex.Priority, arrivedAt: ex.ArrivedAt, bytesIn: max(ex.BodyLength, 0),
	}
	if destination := ex.GetDestination(); destination != nil {
		info.upstream = destination.Name
	}
	return info
}

func (f *requestInfo) recordResponse(ex *exchange.Exchange, status int) {
	f.route, f.upstream, f.server, f.status = ex.Route, cmp.Or(ex.Upstream, f.upstream), ex.Server, status
	f.responseDetails = "via_upstream"
	if ex.RespondedAt == 0 || ex.Error != nil {
		f.responseDetails = "direct_response"
	}
}

func (f *requestInfo) recordEnd(ex *exchange.Exchange) {
	f.recordResponse(ex, ex.Status)
	f.endedAt, f.bytesIn, f.bytesOut = ex.EndedAt, max(f.bytesIn, ex.BytesIn), ex.BytesOut
}

// getLocalAddress returns the address that the client connected to, which is invalid if there is no connection.
func (f *requestInfo) getLocalAddress() netip.AddrPort {
	if f.connection == nil {
		return netip.AddrPort{}
	}
	address, _ := f.connection.LocalAddr().(*net.TCPAddr)
	return netip.AddrPortFrom(address.AddrPort().Addr().Unmap(), address.AddrPort().Port())
}

// properties holds the values that the guest has set on one context.
type properties struct {
	values map[string][]byte
	bytes  int
}

func (p properties) clone() properties { return properties{maps.Clone(p.values), p.bytes} }

// readPropertyPath reads a NUL-separated property path from guest memory and joins its segments with dots.
func (w *worker) readPropertyPath(args []uint64) string {
	return strings.ReplaceAll(strings.TrimSuffix(string(w.instance.Bytes(args[0], args[1])), "\x00"), "\x00", ".")
}

func (w *worker) setProperty(args []uint64) status {
	const overhead = 64
	p, path, value := &w.properties, w.readPropertyPath(args), w.instance.Bytes(args[2], args[3])
	if w.stream != nil {
		p = &w.stream.properties
	}
	size := p.bytes + len(value) + len(path) + overhead
	if old, found := p.values[path]; found {
		size = p.bytes + len(value) - len(old)
	}
	if size > foreign.MaxWrittenBytes {
		return statusInternalFailure
	}
	if p.values == nil {
		p.values = map[string][]byte{}
	}
	p.values[path], p.bytes = bytes.Clone(value), size
	return statusOK
}

func (w *worker) getProperty(args []uint64) status {
	path := w.readPropertyPath(args)
	value, found := w.getPluginProperty(path)
	if s := w.stream; s != nil && !found {
		foreign.ChargeHeaderScan(w.instance, &s.request.headers)
		value, found = s.getHeaderProperty(path)
		if !found {
			value, found = s.getInfoProperty(path)
		}
	}
	if !found {
		value, found = w.properties.values[path]
	}
	if !found {
		if !isTransientProperty(path) {
			w.env.ReportUnsupported(fmt.Sprintf("property %q: it is not in properties", path))
		}
		return statusNotFound
	}
	return w.copyToGuest(value, args[2], args[3])
}

// isTransientProperty reports whether path is supported but has a value only in some requests or phases.
func isTransientProperty(path string) bool {
	switch path {
	case "request.id", "request.duration", "request.referer", "request.useragent", "response.code", "response.code_details",
		"response.size", "upstream.address", "cluster_name", "xds.cluster_name", "destination.address", "destination.port",
		"x_request_id": // Higress's SDK sets this one for each request, and reads it in any context.
		return true
	}
	prefixes := []string{"request.headers.", "response.headers.", "response.trailers.", "tidegate.gauge."}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}

// encodeNumber encodes n as Envoy does, in eight little-endian bytes. Times and durations are in nanoseconds.
func encodeNumber[T ~int | ~int64 | ~uint64](n T) []byte {
	return binary.LittleEndian.AppendUint64(nil, uint64(n))
}

func (w *worker) getPluginProperty(path string) (value []byte, found bool) {
	if value, found := w.constants[path]; found {
		return value, true
	}
	switch path {
	case "plugin_name":
		return []byte(w.env.Name), true
	case "plugin_vm_id":
		return []byte(w.getVMID()), true
	case "plugin_vm_memory": // From Higress.
		return encodeNumber(int(w.instance.Memory.Size())), true
	case "plugin_root_id":
		w.hasReadRootID = true
		return []byte(w.env.RootID), true
	}
	if name, found := strings.CutPrefix(path, "tidegate.gauge."); found {
		value, fresh := foreign.LookupGauge(w.env, []byte(name))
		return encodeNumber(math.Float64bits(value)), fresh
	}
	return nil, false
}

var headerProperties = map[string]string{
	"request.path": foreign.Path, "request.host": foreign.Authority, "request.scheme": foreign.Scheme,
	"request.method": foreign.Method, "request.referer": "referer", "request.useragent": "user-agent",
}

func (s *stream) getHeaderProperty(path string) (value []byte, found bool) {
	if name, found := headerProperties[path]; found {
		return s.request.headers.Headers.Get(name)
	}
	if path == "request.url_path" || path == "request.query" {
		target, _ := s.request.headers.Headers.Get(foreign.Path)
		before, query, _ := bytes.Cut(target, []byte("?"))
		if path == "request.query" {
			return query, true
		}
		return before, true
	}
	for prefix, h := range map[string]*foreign.HeaderMap{
		"request.headers": &s.request.headers, "response.headers": &s.response.headers, "response.trailers": &s.response.trailers,
	} {
		if path == prefix {
			return appendPairs(nil, h.Headers), true
		}
		if name, found := strings.CutPrefix(path, prefix+"."); found {
			return h.Get([]byte(name))
		}
	}
	return nil, false
}

func (s *stream) getInfoProperty(path string) (value []byte, found bool) {
	switch f := &s.info; path {
	case "request.id":
		return f.id, len(f.id) > 0
	case "request.protocol":
		return []byte(f.protocol.String()), true
	case "request.time":
		return encodeNumber(time.Now().Add(f.arrivedAt.Sub(monotime.Now())).UnixNano()), true
	case "request.duration":
		return encodeNumber(f.endedAt.Sub(f.arrivedAt)), f.endedAt != 0
	case "request.size":
		return encodeNumber(f.bytesIn), true
	case "response.code":
		return encodeNumber(f.status), f.status != 0
	case "response.size":
		return encodeNumber(f.bytesOut), f.endedAt != 0
	case "source.address":
		return foreign.AppendSourceAddress(nil, f.client), true
	case "source.port":
		return encodeNumber(0), true
	case "destination.address":
		address := f.getLocalAddress()
		return address.AppendTo(nil), address.IsValid()
	case "destination.port":
		address := f.getLocalAddress()
		return encodeNumber(int(address.Port())), address.IsValid()
	case "response.code_details":
		return []byte(f.responseDetails), f.status != 0
	case "upstream.address":
		return []byte(f.server), f.server != ""
	case "cluster_name", "xds.cluster_name":
		return []byte(f.upstream), f.upstream != ""
	case "route_name", "xds.route_name":
		return []byte(f.route), true
	case "tidegate.priority":
		return []byte(f.priority.String()), true
	case "tidegate.tenant":
		return f.tenant, true
	}
	value, found = s.properties.values[path]
	return value, found
}
