package h2client

import (
	"fmt"
	"net/http"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/transport"
	"github.com/tidegate/tidegate/proxy/internal/platform/h2conn"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/readbuf"
)

const maxInterimResponses = 100

func (t *roundTrip) relayResponse() error {
	for range maxInterimResponses + 1 {
		header, err := t.readHeader()
		if err != nil {
			return err
		}
		t.copyHeader(header)
		if !header.IsInterim() {
			return t.relayFinalResponse()
		}
		t.Progress = transport.Responded
		if err := t.RelayInterim(); err != nil {
			return err
		}
	}
	return exchange.BadResponse.Wrap(fmt.Errorf("more than %d interim responses", maxInterimResponses))
}

func (t *roundTrip) readHeader() (*h2conn.Header, error) {
	for {
		header, err := t.wire.ReadHeader(t.getPollDeadline())
		if !isPollDue(err) {
			return header, err
		}
		if err := t.poll(); err != nil {
			return nil, err
		}
	}
}

func (t *roundTrip) copyHeader(header *h2conn.Header) {
	length := header.GetContentLength()
	if header.EndsStream && !t.IsGRPC && http1.AllowsBody(header.Status) && string(t.Exchange.Method) != http.MethodHead {
		length = 0
	}
	t.Header = httpmsg.ResponseHeader{Status: header.Status, Headers: t.Header.Headers[:0], BodyLength: length}
	t.Header.Headers, t.buffer = h2conn.CopyEndToEnd(t.Header.Headers, t.buffer[:0], header.Fields)
}

func (t *roundTrip) relayFinalResponse() error {
	t.AcceptHeader(monotime.Now())
	t.ApplyGRPCStatus(t.Header.Headers)
	if err := t.RelayHeader(); err != nil {
		return err
	}
	// The header of a stream must not wait for its first message.
	if input := t.wire.GetInput(); t.Header.BodyLength == httpmsg.UnknownLength && input.Size == 0 && !input.IsComplete {
		if err := t.relayData(nil, true); err != nil {
			return err
		}
	}
	return t.relayBody()
}

func (t *roundTrip) relayBody() error {
	buffer := readbuf.Buffer{IsBulk: true}
	defer buffer.Release()
	for remainingSize := t.Header.BodyLength; ; {
		size, err := t.wire.Read(buffer.Reserve(), t.getPollDeadline())
		buffer.Commit(size)
		data := buffer.Consume(size)
		remainingSize -= int64(size)
		switch {
		case transport.IsEOF(err):
			t.trailers, t.buffer = h2conn.CopyEndToEnd(t.trailers[:0], t.buffer, t.wire.Trailers())
			t.ApplyGRPCStatus(t.trailers)
			return t.RelayEnd(data, t.trailers)
		case isPollDue(err):
			err = t.poll()
		case err == nil:
			err = t.relayData(data, remainingSize != 0) // The last byte waits for the end of the stream.
		}
		if err != nil {
			return err
		}
	}
}

func (t *roundTrip) relayData(data []byte, shouldFlush bool) error {
	err := t.RelayData(data, shouldFlush)
	t.RestartSilence()
	return err
}
