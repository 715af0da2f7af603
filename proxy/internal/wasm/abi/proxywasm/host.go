package proxywasm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// A status is a proxy_status_t, the result of every host function.
type status uint64

const (
	statusOK              status = 0
	statusNotFound        status = 1
	statusBadArgument     status = 2
	statusEmpty           status = 7
	statusCASMismatch     status = 8
	statusInternalFailure status = 10
	statusUnimplemented   status = 12
)

// A hostFunc is a host function. args holds the parameters in the order of the Proxy-Wasm specification.
type hostFunc func(w *worker, args []uint64) status

// listHostFuncs returns the "env" module.
func listHostFuncs() []host.Func {
	return []host.Func{
		newHostFunc("proxy_log", 3, (*worker).log),
		newHostFunc("proxy_get_log_level", 1, (*worker).getLogLevel),
		newHostFunc("proxy_get_current_time_nanoseconds", 1, (*worker).getTime),
		newHostFunc("proxy_set_tick_period_milliseconds", 1, (*worker).setTickPeriod),
		newHostFunc("proxy_set_effective_context", 1, (*worker).setContext),
		newHostFunc("proxy_done", 0, returnStatus(statusOK)),
		newHostFunc("proxy_continue_stream", 1, (*worker).continueStream),
		newHostFunc("proxy_close_stream", 1, (*worker).closeStream),
		newHostFunc("proxy_send_local_response", 8, (*worker).sendReply),
		newHostFunc("proxy_get_buffer_bytes", 5, (*worker).getBuffer),
		newHostFunc("proxy_get_buffer_status", 3, (*worker).getBufferSize),
		newHostFunc("proxy_set_buffer_bytes", 5, (*worker).setBuffer),
		newHostFunc("proxy_get_header_map_size", 2, withHeaderMap((*worker).getMapSize)),
		newHostFunc("proxy_get_header_map_pairs", 3, withHeaderMap((*worker).getPairs)),
		newHostFunc("proxy_set_header_map_pairs", 3, withHeaderMap((*worker).setPairs)),
		newHostFunc("proxy_get_header_map_value", 5, withHeaderMap((*worker).getValue)),
		newHostFunc("proxy_add_header_map_value", 5, withHeaderMap((*worker).addValue)),
		newHostFunc("proxy_replace_header_map_value", 5, withHeaderMap((*worker).replaceValue)),
		newHostFunc("proxy_remove_header_map_value", 3, withHeaderMap((*worker).removeValue)),
		newHostFunc("proxy_http_call", 10, (*worker).httpCall),
		newHostFunc("proxy_get_status", 3, (*worker).getCallStatus),
		newHostFunc("proxy_get_shared_data", 5, (*worker).getShared),
		newHostFunc("proxy_set_shared_data", 5, (*worker).setShared),
		newHostFunc("proxy_define_metric", 4, (*worker).defineMetric),
		newHostFunc("proxy_get_metric", 2, withMetric((*worker).getMetric)),
		newTypedHostFunc("proxy_record_metric", "iI:i", withMetric((*worker).recordMetric)),
		newTypedHostFunc("proxy_increment_metric", "iI:i", withMetric((*worker).incrementMetric)),
		newHostFunc("proxy_get_property", 4, (*worker).getProperty),
		newHostFunc("proxy_set_property", 4, (*worker).setProperty),
		newHostFunc("proxy_register_shared_queue", 3, (*worker).registerQueue),
		newHostFunc("proxy_resolve_shared_queue", 5, (*worker).resolveQueue),
		newHostFunc("proxy_enqueue_shared_queue", 3, withQueue((*worker).enqueue)),
		newHostFunc("proxy_dequeue_shared_queue", 3, withQueue((*worker).dequeue)),
		newHostFunc("proxy_call_foreign_function", 6, (*worker).callForeignFunction),
		// From ABI 0.1.0, and still declared by the AssemblyScript SDK. A changed request is routed again without it.
		newHostFunc("proxy_clear_route_cache", 0, returnStatus(statusOK)),
		// Imported by guests built with Emscripten for the C++ SDK.
		newTypedHostFunc("emscripten_notify_memory_growth", "i:", returnStatus(statusOK)),
	}
}

// newHostFunc describes a function with params i32 parameters and an i32 result.
func newHostFunc(name string, params int, f hostFunc) host.Func {
	return newTypedHostFunc(name, strings.Repeat("i", params)+":i", f)
}

func newTypedHostFunc(name, signature string, f hostFunc) host.Func {
	return host.Func{Name: name, Signature: signature, Call: func(in *host.Instance, stack []uint64) {
		w := in.Data.(*worker)
		in.TrapOnError(w.bindExports(in))
		if w.isAllocating {
			// The host function that called the allocator is still using the worker's buffers.
			in.Trap(errors.New("the plugin called the host from its allocator"))
		}
		stack[0] = uint64(f(w, stack))
	}}
}

// newStub returns a function that reports its call and returns UNIMPLEMENTED.
func newStub(name string) func(*host.Instance, []uint64) {
	feature := "host function " + name
	return func(in *host.Instance, stack []uint64) {
		in.Env.ReportUnsupported(feature)
		stack[0] = uint64(statusUnimplemented)
	}
}

func returnStatus(s status) hostFunc { return func(*worker, []uint64) status { return s } }

func (w *worker) put32(pointer uint64, n uint32) {
	binary.LittleEndian.PutUint32(w.instance.Bytes(pointer, 4), n)
}

func (w *worker) put64(pointer, n uint64) status {
	binary.LittleEndian.PutUint64(w.instance.Bytes(pointer, 8), n)
	return statusOK
}

// copyToGuest copies data to guest-allocated memory, and writes its address to toPointer and its length to toSize.
func (w *worker) copyToGuest(data []byte, toPointer, toSize uint64) status {
	var pointer uint64
	if len(data) > 0 {
		pointer = w.allocate(len(data))
		copy(w.instance.Bytes(pointer, uint64(len(data))), data)
	}
	w.put32(toPointer, uint32(pointer))
	w.put32(toSize, uint32(len(data)))
	return statusOK
}

func (w *worker) allocate(size int) uint64 {
	if w.exports[malloc] == nil {
		w.instance.Trap(errors.New("the plugin exports no proxy_on_memory_allocate"))
	}
	w.isAllocating = true
	w.allocation[0] = uint64(size)
	w.instance.Reenter(w.exports[malloc], w.allocation[:])
	w.isAllocating = false
	if uint32(w.allocation[0]) == 0 {
		w.instance.Trap(fmt.Errorf("the plugin's allocator returned a null pointer for %d bytes", size))
	}
	return w.allocation[0]
}

const levelTrace = slog.LevelDebug - 4

// logLevels maps proxy_log_level_t, from trace to critical, to slog levels.
var logLevels = [...]slog.Level{levelTrace, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError, slog.LevelError}

func (w *worker) log(args []uint64) status {
	level := uint32(args[0])
	if level >= uint32(len(logLevels)) {
		return statusBadArgument
	}
	message := w.instance.Bytes(args[1], args[2])
	w.instance.Log(logLevels[level], message)
	if !w.isConfigured && logLevels[level] >= slog.LevelWarn {
		const maxWarningSize = 1 << 10
		w.startupWarning = ": " + host.SanitizeText(message, maxWarningSize)
	}
	return statusOK
}

func (w *worker) getLogLevel(args []uint64) status {
	w.put32(args[0], w.findMinLogLevel())
	return statusOK
}

func (w *worker) findMinLogLevel() uint32 {
	level := 0
	for level < len(logLevels)-1 && !w.env.IsLogEnabled(logLevels[level]) {
		level++
	}
	return uint32(level)
}

func (w *worker) getTime(args []uint64) status {
	return w.put64(args[0], uint64(time.Now().UnixNano()))
}

func (w *worker) setTickPeriod(args []uint64) status {
	if !w.isDryRun {
		w.scheduleTick(time.Duration(uint32(args[0])) * time.Millisecond)
	}
	return statusOK
}
