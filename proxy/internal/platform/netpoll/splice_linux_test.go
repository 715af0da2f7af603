//go:build !portable

package netpoll

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newRandomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestSplice_MovesOnlyRequestedBytes(t *testing.T) {
	const size = 16 << 20
	from, server := newConnPair(t)
	to, client := newConnPair(t)
	body, actual := newRandomBytes(size), make(chan []byte)
	go func() {
		_, _ = server.Write(append(body[:size:size], "rest"...))
		_ = server.Close()
	}()
	go func() {
		all, _ := io.ReadAll(client)
		actual <- all
	}()
	for remaining := int64(size); remaining > 0; {
		n, readErr, writeErr := to.Splice(from, remaining)
		require.NoError(t, readErr)
		require.NoError(t, writeErr)
		remaining -= int64(n)
	}
	require.NoError(t, to.CloseWrite())
	assert.True(t, bytes.Equal(body, <-actual))
	rest, err := io.ReadAll(from)
	require.NoError(t, err)
	assert.Equal(t, "rest", string(rest))
	_, readErr, _ := to.Splice(from, 1)
	assert.Equal(t, io.EOF, readErr)
}

func TestSplice_DiscardsPipeAfterWriteError(t *testing.T) {
	from, server := newConnPair(t)
	stalled, _ := newConnPair(t)
	go server.Write(make([]byte, 64<<20)) //nolint:errcheck // It ends with the test.
	var readErr, writeErr error
	for readErr == nil && writeErr == nil {
		stalled.SetWriteTimeout(time.Millisecond)
		_, readErr, writeErr = stalled.Splice(from, 1<<20)
	}
	require.NoError(t, readErr)
	require.ErrorIs(t, writeErr, os.ErrDeadlineExceeded)

	from, server = newConnPair(t)
	to, client := newConnPair(t)
	writeString(t, server, "x")
	_, _, _ = to.Splice(from, 1)
	require.NoError(t, to.Close())
	actual, err := io.ReadAll(client)
	require.NoError(t, err)
	assert.Equal(t, "x", string(actual))
}
