package h2

import (
	"net/http"
	"slices"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
	"github.com/tidegate/tidegate/proxy/internal/platform/h2conn"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

const (
	// maxPendingSize is how many body bytes are held back, so that a small response is queued
	// in one call and its last DATA frame ends the stream.
	maxPendingSize = 1 << 10
	// progressSize is how many bytes a client must accept within stall_timeout.
	progressSize = 256 << 10
)

type responseState struct {
	isCollecting    bool  // Nothing may be sent; see stream.reply.
	isBodyDiscarded bool  // The request is HEAD, or the status allows no body.
	remainingSize   int64 // Of the response body, or httpmsg.UnknownLength.
	isEnded         bool
	sendErr         error // Of the first send that failed.
}

// WriteInformational implements exchange.ResponseWriter.
func (s *stream) WriteInformational(header *httpmsg.ResponseHeader) error {
	if s.ex.Status != 0 || s.isCollecting {
		return nil
	}
	block := h2conn.AppendHeaders(h2conn.AppendStatus(nil, header.Status), header.Headers)
	if err := s.wire.SendInterim(block); err != nil {
		return exchange.ClientDisconnected.Wrap(err)
	}
	return nil
}

// WriteHeader implements exchange.ResponseWriter.
func (s *stream) WriteHeader(header *httpmsg.ResponseHeader) error {
	if s.webSocketKey != nil && header.Status/100 == 2 {
		return newUpgradeError(header.Status) // The client would take it for a tunnel.
	}
	s.headerBlock = h2conn.AppendHeaders(h2conn.AppendStatus(s.headerBlock[:0], header.Status), header.Headers)
	if header.BodyLength != httpmsg.UnknownLength && header.Status != http.StatusNoContent {
		s.headerBlock = h2conn.AppendContentLength(s.headerBlock, header.BodyLength)
	}
	s.ex.Status, s.remainingSize = header.Status, header.BodyLength
	if s.isBodyDiscarded || !http1.AllowsBody(header.Status) {
		s.isBodyDiscarded, s.remainingSize = true, 0
	}
	return nil
}

// Write implements exchange.ResponseWriter.
func (s *stream) Write(p []byte) (int, error) {
	if s.isBodyDiscarded || len(p) == 0 {
		return len(p), nil
	}
	if s.remainingSize != httpmsg.UnknownLength {
		if int64(len(p)) > s.remainingSize {
			return 0, clientconn.ErrWrongLength
		}
		s.remainingSize -= int64(len(p))
	}
	if s.isCollecting || len(s.pendingData)+len(p) <= maxPendingSize {
		s.pendingData = append(s.pendingData, p...)
	} else if err := s.queueData(p); err != nil {
		return 0, err
	}
	s.ex.CountResponseWrite(len(p))
	return len(p), nil
}

// queueData passes what is pending and then data to the connection, without flushing it.
func (s *stream) queueData(data []byte) error {
	pending := s.getPendingMessage(false)
	pending.HasMore = true
	err := s.send(pending)
	for part := range slices.Chunk(data, progressSize) {
		err = s.send(h2conn.Message{Data: part, HasMore: true})
	}
	return err
}

// Flush implements exchange.ResponseWriter.
func (s *stream) Flush() error {
	if s.isCollecting {
		return nil
	}
	return s.send(s.getPendingMessage(false))
}

// End implements exchange.ResponseWriter. The proxy's own responses have no trailers.
func (s *stream) End(trailers httpmsg.Headers) error {
	if s.remainingSize > 0 {
		return clientconn.ErrWrongLength
	}
	s.isEnded = true
	if s.isCollecting {
		return nil
	}
	message := s.getPendingMessage(true)
	s.headerBlock = h2conn.AppendHeaders(s.headerBlock, trailers)
	message.Trailers = s.headerBlock[len(message.Header):]
	return s.send(message)
}

func (s *stream) getPendingMessage(endsStream bool) h2conn.Message {
	return h2conn.Message{Header: s.headerBlock, Data: s.pendingData, EndsStream: endsStream}
}

// send sends message, which includes anything that is pending. After an error it sends nothing more.
func (s *stream) send(message h2conn.Message) error {
	if s.sendErr == nil {
		if err := s.wire.Send(&message, s.stallTimeout); err != nil {
			s.sendErr = exchange.ClientDisconnected.Wrap(err)
		}
	}
	s.headerBlock, s.pendingData = s.headerBlock[:0], s.pendingData[:0]
	return s.sendErr
}
