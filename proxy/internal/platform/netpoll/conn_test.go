package netpoll

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// newConnPair returns an accepted connection and its peer.
func newConnPair(t testing.TB) (*Conn, *net.TCPConn) {
	l, err := Listen("127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	peer, err := net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	accepted, err := l.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = accepted.Close(), peer.Close() })
	return accepted, peer.(*net.TCPConn)
}

func writeString(t testing.TB, conn net.Conn, text string) {
	_, err := io.WriteString(conn, text)
	require.NoError(t, err)
}

func roundTrip(conn net.Conn, buf []byte) error {
	_, err := conn.Write(buf)
	if err == nil {
		_, err = io.ReadFull(conn, buf)
	}
	return err
}

func runEcho(conn net.Conn) {
	_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn})
}

func TestConn_DeliversAllBytesThenEOF(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{1, 100, 4096, 70_000, 1 << 20}), 0, 6).Draw(r, "writes")
		buffer := make([]byte, rapid.SampledFrom([]int{100, 4096, 1 << 20}).Draw(r, "bufferSize"))
		c, peer := newConnPair(t)
		defer c.Close()
		go func() {
			runEcho(peer)
			_ = peer.Close()
		}()
		var sent, actual bytes.Buffer
		var sending sync.WaitGroup
		sending.Go(func() {
			for i, size := range sizes {
				_, err := io.MultiWriter(c, &sent).Write(bytes.Repeat([]byte{byte(i)}, size))
				assert.NoError(t, err)
			}
			assert.NoError(t, c.CloseWrite())
		})
		_, err := io.CopyBuffer(struct{ io.Writer }{&actual}, c, buffer)
		sending.Wait()
		require.NoError(r, err)
		require.True(r, bytes.Equal(sent.Bytes(), actual.Bytes()))
	})
}

func TestRead_SeesEOFThatArrivesWithLastBytes(t *testing.T) {
	c, peer := newConnPair(t)
	require.True(t, c.IsIdleCached())
	writeString(t, peer, "last")
	require.NoError(t, peer.Close())
	actual, err := io.ReadAll(c)
	require.NoError(t, err)
	assert.Equal(t, "last", string(actual))
}

func TestClose_UnblocksReadAndWrite(t *testing.T) {
	c, _ := newConnPair(t)
	ended := make(chan error)
	for _, transfer := range []func([]byte) (int, error){c.Read, c.Write} {
		go func() {
			_, err := transfer(make([]byte, 64<<20))
			ended <- err
		}()
	}
	require.NoError(t, c.Close())
	assert.ErrorIs(t, <-ended, net.ErrClosed)
	assert.ErrorIs(t, <-ended, net.ErrClosed)
	assert.ErrorIs(t, c.Close(), net.ErrClosed)
}

func TestListener_AcceptsBacklogWithPeerAddresses(t *testing.T) {
	l, err := Listen("127.0.0.1:0")
	require.NoError(t, err)
	var clients []*Conn
	for range 20 {
		c, err := Dial(t.Context(), l.Addr().String())
		require.NoError(t, err)
		t.Cleanup(func() { _ = c.Close() })
		clients = append(clients, c)
	}
	for _, client := range clients {
		c, err := l.Accept()
		require.NoError(t, err)
		assert.Equal(t, client.LocalAddr().String(), c.RemoteAddr().String())
		assert.Equal(t, "127.0.0.1", c.Peer().String())
		require.NoError(t, c.Close())
	}
	go l.Close()
	_, err = l.Accept()
	assert.ErrorIs(t, err, net.ErrClosed)
}

func TestConn_RoundTripAllocatesNothing(t *testing.T) {
	c, peer := newConnPair(t)
	go runEcho(peer)
	buf := make([]byte, 1)
	assert.Zero(t, testing.AllocsPerRun(200, func() {
		c.SetReadInstant(monotime.Now().Add(time.Minute))
		if roundTrip(c, buf) != nil || !c.IsIdle() || !c.IsIdleCached() {
			t.Fail()
		}
	}))
}

func TestReadDeadline_CanBeExtendedAndExpired(t *testing.T) {
	c, peer := newConnPair(t)
	c.SetReadInstant(ExpiredDeadline)
	_, err := c.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	c.SetReadInstant(monotime.Now().Add(time.Hour))
	_, err = peer.Write([]byte("x"))
	require.NoError(t, err)
	_, err = c.Read(make([]byte, 1))
	require.NoError(t, err)

	go c.SetReadInstant(ExpiredDeadline)
	_, err = c.Read(make([]byte, 1))
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestWrite_TimesOutWithPartialCount(t *testing.T) {
	const timeout = 20 * time.Millisecond
	for _, setTimeout := range []func(*Conn){
		func(c *Conn) { _ = c.SetWriteDeadline(time.Now().Add(timeout)) },
		func(c *Conn) { c.SetWriteTimeout(timeout) },
	} {
		c, _ := newConnPair(t)
		setTimeout(c)
		n, err := c.Write(make([]byte, 64<<20))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Less(t, n, 64<<20)
	}
}

func TestProbes_ConsumeNoBytes(t *testing.T) {
	c, peer := newConnPair(t)
	assert.True(t, c.IsIdle())
	c.WatchDisconnect(func() { t.Error("the peer has not disconnected") })
	c.UnwatchDisconnect()

	_, err := peer.Write([]byte("x"))
	require.NoError(t, err)
	testkit.WaitUntil(t, "the poller reports the byte", func() bool { return !c.IsIdleCached() })
	assert.False(t, c.IsIdle())
	assert.False(t, c.IsDisconnected())
	c.SetReadInstant(0)
	_, err = io.ReadFull(c, make([]byte, 1))
	require.NoError(t, err)

	disconnected := make(chan struct{})
	c.WatchDisconnect(func() { close(disconnected) })
	require.NoError(t, peer.Close())
	<-disconnected
	assert.True(t, c.IsDisconnected())
}

func TestWriteAndCloseWrite_DeliversAllBytesThenEOF(t *testing.T) {
	for _, size := range []int{1, 16 << 20} {
		c, peer := newConnPair(t)
		go c.WriteAndCloseWrite(make([]byte, size)) //nolint:errcheck // The reader detects an error.
		actual, err := io.Copy(io.Discard, peer)
		require.NoError(t, err)
		assert.EqualValues(t, size, actual)
	}
}
