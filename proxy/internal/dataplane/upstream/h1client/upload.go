package h1client

import (
	"errors"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/upstream/transport"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/netpoll"
)

const (
	// uploadGracePeriod is how long an upload may make no progress after its response has ended.
	uploadGracePeriod = time.Second
	largeBufferSize   = 64 << 10
)

// largeBuffers has the copy buffers of uploads and busy tunnels.
var largeBuffers = sync.Pool{New: func() any { return new([largeBufferSize]byte) }}

// relayWhileUploading relays the response while another goroutine sends the request, since
// a server may respond at any time: early to reject the body, or throughout in full duplex.
func (t *roundTrip) relayWhileUploading() (err error) {
	upload := t.StartUpload(0)
	t.uploadDone = make(chan struct{})
	t.conn.socket.SetWriteInstant(0) // The wait for the response bounds the upload too.
	go func() {
		defer close(t.uploadDone)
		t.uploadErr = t.sendStreamedRequest(upload)
		upload.MarkEnded()
	}()
	defer func() {
		clientErr := upload.Stop()
		t.conn.socket.SetWriteInstant(netpoll.ExpiredDeadline)
		<-t.uploadDone
		t.isNotReusable = t.isNotReusable || t.uploadErr != nil
		if err != nil && clientErr != nil {
			err = clientErr
		}
	}()
	err = t.relayResponse(t.StartedAt)
	if err == nil && t.Header.Status < http.StatusMultipleChoices {
		t.waitForUpload()
	}
	return err
}

// waitForUpload waits until the upload ends or stalls, so that a server that accepted the request early gets the rest.
func (t *roundTrip) waitForUpload() {
	for {
		select {
		case <-t.uploadDone:
			return
		case <-time.After(uploadGracePeriod):
			if monotime.Now().Sub(t.GetSilenceStart()) >= uploadGracePeriod {
				return
			}
		}
	}
}

// sendStreamedRequest writes the header and the body. After a write error, the server's response or close gives
// the reason. After an error in the client's body it closes the connection, so that the body cannot look complete.
func (t *roundTrip) sendStreamedRequest(upload *transport.Upload) error {
	if _, err := t.conn.stream.Write(t.writeBuffer); err != nil {
		return err
	}
	buffer := largeBuffers.Get().(*[largeBufferSize]byte)
	defer largeBuffers.Put(buffer)
	for {
		framed, readErr := t.readFramedBody(upload, buffer[:])
		if readErr != nil && !transport.IsEOF(readErr) {
			t.conn.Close()
			return readErr
		}
		if len(framed) > 0 {
			if _, err := t.conn.stream.Write(framed); err != nil {
				return err
			}
		}
		if readErr != nil {
			return nil
		}
	}
}

// readFramedBody reads upload into buffer, and returns the data with its chunk framing if the length is unknown.
func (t *roundTrip) readFramedBody(upload *transport.Upload, buffer []byte) (framed []byte, err error) {
	if t.Exchange.BodyLength != httpmsg.UnknownLength {
		n, err := upload.Read(buffer)
		return buffer[:n], err
	}
	const margin = len("10000\r\n") // On each side of the data, for the framing.
	n, err := upload.Read(buffer[margin : len(buffer)-margin])
	if n > 0 {
		sizeLine := http1.AppendChunkSize(make([]byte, 0, margin), n)
		framed = buffer[margin-len(sizeLine) : margin+n]
		copy(framed, sizeLine)
		framed = append(framed, http1.CRLF...)
	}
	if transport.IsEOF(err) {
		framed = http1.AppendLastChunk(framed, t.Exchange.Trailers)
	}
	return framed, err
}

// checkUploadTimeout returns an error if the kernel timed the connection out during the upload.
// The kernel reports that to one system call only: if it was a write, the read sees a clean EOF.
func (t *roundTrip) checkUploadTimeout() error {
	if t.uploadDone == nil {
		return nil
	}
	select {
	case <-t.uploadDone:
		if errors.Is(t.uploadErr, syscall.ETIMEDOUT) {
			return exchange.Truncated.Wrap(t.uploadErr)
		}
	case <-time.After(transport.MinPollInterval): // The upload is waiting for the client, so no write has failed.
	}
	return nil
}

// isUploading reports whether the request body is still being streamed.
func (t *roundTrip) isUploading() bool {
	select {
	case <-t.uploadDone:
		return false
	default:
		return t.uploadDone != nil
	}
}
