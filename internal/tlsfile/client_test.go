package tlsfile

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

// newTestClient returns a client that trusts a new CA, and the path of that CA's file.
func newTestClient(t *testing.T) (client *Client, path string) {
	path = filepath.Join(t.TempDir(), "ca.pem")
	testkit.WriteSelfSigned(t, path)
	roots, err := ReadRoots(path)
	require.NoError(t, err)
	return NewClient(roots, Snapshot{}, func(*tls.Config) {}), path
}

func isTrusted(client *Client, cert *x509.Certificate) bool {
	_, err := cert.Verify(x509.VerifyOptions{Roots: client.Config().RootCAs})
	return err == nil
}

func TestClient_ChecksFilesOncePerIntervalAndAfterIdlePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, path := newTestClient(t)
		client.Config()
		require.NoError(t, os.Rename(path, path+".old"))
		rotated := testkit.WriteSelfSigned(t, path)
		client.Config()
		synctest.Wait()
		assert.False(t, isTrusted(client, rotated), "within PollInterval")
		time.Sleep(time.Minute)
		assert.True(t, isTrusted(client, rotated), "the first connection after an idle period")
	})
}

func TestClient_ReturnsConfigWhileFileReadBlocks(t *testing.T) {
	client, path := newTestClient(t)
	require.NoError(t, os.Remove(path))
	require.NoError(t, syscall.Mkfifo(path, 0o600)) // A read blocks until the test writes.
	original := client.config.Load()
	for range 1000 {
		require.Same(t, original, client.Config())
	}

	pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	require.NoError(t, os.Remove(path))
	rotated := testkit.NewKeyPair(t, nil, x509.Certificate{})
	_, err = pipe.WriteString(rotated.CertPEM)
	require.NoError(t, err)
	require.NoError(t, pipe.Close())
	testkit.WaitUntil(t, "the blocked read takes effect", func() bool { return isTrusted(client, rotated.Certificate) })
}
