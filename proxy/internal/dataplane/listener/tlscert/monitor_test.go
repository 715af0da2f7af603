package tlscert

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

const day = 24 * time.Hour

type kindRecorder []string

func (r *kindRecorder) Record(e event.Event) { *r = append(*r, string(e.Kind)) }

// pollAfter sleeps, polls three times and returns the kinds of the events recorded.
func (r *kindRecorder) pollAfter(delay time.Duration, monitor *FileMonitor) []string {
	*r = nil
	time.Sleep(delay)
	for range 3 {
		monitor.Poll()
	}
	return *r
}

func TestFileMonitor_ReportsExpiryDaily(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := new(kindRecorder)
		template := x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().Add(90 * day)}
		monitor := NewFileMonitor(writeCertificate(t, filepath.Join(t.TempDir(), "a.pem"), template), events)
		assert.Empty(t, events.pollAfter(75*day, monitor))
		assert.Equal(t, []string{"certificate.expiring"}, events.pollAfter(2*day, monitor))
		assert.Empty(t, events.pollAfter(day/2, monitor))
		assert.Equal(t, []string{"certificate.expiring"}, events.pollAfter(day/2, monitor))
		assert.Equal(t, []string{"certificate.expired"}, events.pollAfter(13*day, monitor))
	})
}

func TestFileMonitor_KeepsValidCertificateUntilReplacementIsUsable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events, path := new(kindRecorder), filepath.Join(t.TempDir(), "a.pem")
		monitor := NewFileMonitor(writeCertificate(t, path, x509.Certificate{}), events)
		original := monitor.Content()
		for _, replace := range []func(){
			func() { require.NoError(t, os.Remove(path)) },
			func() { require.NoError(t, os.WriteFile(path, []byte("-----BEGIN CERTIFICATE-----\nMII"), 0o600)) },
			func() { writeCertificate(t, path, x509.Certificate{NotBefore: time.Now().Add(-day)}) },
			func() { writeCertificate(t, path, x509.Certificate{NotBefore: time.Now().Add(time.Minute)}) },
		} {
			replace()
			assert.Equal(t, []string{"certificate.failed"}, events.pollAfter(0, monitor))
			assert.Same(t, original, monitor.Content())
		}
		assert.Equal(t, []string{"certificate.renewed"}, events.pollAfter(time.Minute, monitor))
		assert.NotSame(t, original, monitor.Content())
	})
}
