package h1

import (
	"errors"
	"net"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/netpoll"
)

var (
	_ exchange.Upgrader = (*responseWriter)(nil)
	_ exchange.Splicer  = (*responseWriter)(nil)
)

// Upgrade implements exchange.Upgrader.
func (w *responseWriter) Upgrade(header *httpmsg.ResponseHeader, protocol []byte) (net.Conn, error) {
	s := w.session
	s.ex.Status = header.Status
	w.isEnded, w.isUpgraded = true, true
	w.isLast = false // Otherwise Flush would half-close the connection.
	out := http1.AppendUpgrade(appendResponseHeader(w.getOutput(), header), protocol)
	out = append(out, http1.CRLF...)
	*w.out = out
	defer w.releaseOutput()
	if err := w.Flush(); err != nil {
		return nil, err
	}
	stream := clientconn.Unread(s.Stream, s.in.Bytes())
	s.in.Release()
	s.ex.ListenerMemory = requestMemory + tunnelMemory
	return stream, s.Socket.SetDeadline(time.Time{})
}

// Splice implements exchange.Splicer.
func (w *responseWriter) Splice(src net.Conn, n int64) (int64, error) {
	s := w.session
	source, isSocket := src.(*netpoll.Conn)
	if !isSocket || s.TLS || w.framing != framingContentLength || n > w.remaining {
		return 0, errors.ErrUnsupported
	}
	if err := w.Flush(); err != nil {
		return 0, err
	}
	s.Socket.SetWriteTimeout(s.Listener.Settings().StallTimeout)
	moved, readErr, writeErr := s.Socket.Splice(source, n)
	written := int64(moved)
	w.remaining -= written
	s.ex.BytesOut += written
	if writeErr != nil {
		w.err = exchange.ClientDisconnected.Wrap(writeErr)
		return written, w.err
	}
	return written, readErr
}
