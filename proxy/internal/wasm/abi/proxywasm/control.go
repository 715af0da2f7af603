package proxywasm

import (
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
)

// The proxy_stream_type_t values. The last two apply only to TCP plugins.
const (
	requestStream = iota
	responseStream
	downstream
	upstream
)

func (w *worker) setContext(args []uint64) status {
	s := w.streams[uint32(args[0])]
	if s == nil && uint32(args[0]) != rootID {
		return statusBadArgument
	}
	w.stream = s
	return statusOK
}

// getFlow returns one direction of the effective context, or nil for the root context.
func (w *worker) getFlow(direction uint32) *flow {
	switch {
	case w.stream == nil:
		return nil
	case direction == requestStream:
		return &w.stream.request
	}
	return &w.stream.response
}

func (w *worker) continueStream(args []uint64) status {
	switch direction := uint32(args[0]); {
	case direction > upstream:
		return statusBadArgument
	case direction > responseStream:
		return statusUnimplemented
	case w.stream != nil:
		f := w.getFlow(direction)
		f.isPaused = false
		f.wake()
	}
	return statusOK
}

func (w *worker) closeStream(args []uint64) status {
	if uint32(args[0]) > upstream {
		return statusBadArgument
	}
	if s := w.stream; s != nil && !s.isDetached() {
		s.refusal = exchange.Verdict{Action: exchange.Shed, Reason: "plugin closed the stream"}
		s.wake()
	}
	return statusOK
}
