package h2client

import (
	"net/http"
	"time"

	"golang.org/x/net/http2"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/transport"
	"github.com/tidegate/tidegate/proxy/internal/platform/h2conn"
	"github.com/tidegate/tidegate/proxy/internal/platform/readbuf"
)

const (
	// maxReplaySize is how many bytes of a streamed body are kept, in case the server refuses the stream.
	maxReplaySize = 64 << 10
	// replayReadTimeout is how long a refused request waits for a pending read of its body.
	// Interrupting that read would prevent the retry.
	replayReadTimeout = 250 * time.Millisecond
)

func (t *roundTrip) encodeRequest(scheme string) h2conn.Request {
	ex := t.Exchange
	block := h2conn.AppendField(t.buffer[:0], ":method", ex.Method)
	block = h2conn.AppendField(block, ":scheme", scheme)
	block = h2conn.AppendField(block, ":authority", t.GetHost())
	block = h2conn.AppendField(block, ":path", ex.Target)
	block = h2conn.AppendHeaders(block, ex.Headers)
	if ex.AcceptsTrailers {
		block = h2conn.AppendField(block, "te", "trailers")
	}
	if ex.EmptyBody {
		block = h2conn.AppendContentLength(block, 0)
	} else if ex.Body != nil && ex.BodyLength >= 0 && !t.IsGRPC {
		block = h2conn.AppendContentLength(block, ex.BodyLength)
	}
	t.buffer = block
	return h2conn.Request{
		Header: block, EndsStream: !t.IsBodyStreamed && !t.hasInlineBody(),
		IsHead: string(ex.Method) == http.MethodHead, Memory: ex.Memory.NewSibling(),
	}
}

func (t *roundTrip) hasInlineBody() bool {
	return !t.IsBodyStreamed && (len(t.Body) > 0 || len(t.Exchange.Trailers) > 0)
}

// sendBody flushes the header with a body that is in memory, or else starts the upload. It
// ignores the stream's errors: reading the response reports them, after any early response.
func (t *roundTrip) sendBody() error {
	var message h2conn.Message
	if t.hasInlineBody() {
		message = h2conn.Message{Data: t.Body, Trailers: h2conn.AppendHeaders(nil, t.Exchange.Trailers), EndsStream: true}
	}
	for isPollDue(t.wire.Send(&message, transport.MinPollInterval)) && !t.wire.GetInput().IsComplete {
		if err := t.poll(); err != nil {
			return err
		}
	}
	if t.IsBodyStreamed {
		t.upload, t.uploadDoneCh = t.StartUpload(maxReplaySize), make(chan struct{})
		go t.runUpload()
	}
	return nil
}

// runUpload copies the streamed body to the server, until its end or an error on either side.
func (t *roundTrip) runUpload() {
	defer close(t.uploadDoneCh)
	defer t.upload.MarkEnded()
	buffer := readbuf.Buffer{IsBulk: true}
	defer buffer.Release()
	for {
		size, err := t.upload.Read(buffer.Reserve())
		buffer.Commit(size)
		message := h2conn.Message{Data: buffer.Consume(size), EndsStream: transport.IsEOF(err)}
		if message.EndsStream {
			message.Trailers = h2conn.AppendHeaders(nil, t.Exchange.Trailers)
		} else if err != nil {
			t.wire.Reset(http2.ErrCodeCancel)
			return
		}
		if sendErr := t.wire.Send(&message, 0); sendErr != nil || message.EndsStream {
			return
		}
	}
}

// stopUpload ends the goroutine of a streamed body, and returns the error that the client caused, if any.
func (t *roundTrip) stopUpload() error {
	if t.upload == nil {
		return nil
	}
	t.wire.Reset(http2.ErrCodeCancel)
	if t.Progress == transport.Unprocessed {
		select {
		case <-t.uploadDoneCh:
		case <-time.After(replayReadTimeout):
		}
	}
	err := t.upload.Stop()
	<-t.uploadDoneCh
	return err
}
