package tlscert

import (
	"fmt"

	"github.com/tidegate/tidegate/internal/tlsfile"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// A FileMonitor refreshes a TLS file and reports its rotation, errors and expiry.
type FileMonitor struct {
	*tlsfile.File

	// These belong to the caller of Poll.
	reporter   *Reporter
	lastError  string
	errorCount int // Consecutive polls that failed with lastError.
}

// NewFileMonitor returns a monitor that starts with the content of snapshot.
func NewFileMonitor(snapshot tlsfile.Snapshot, events event.Recorder) *FileMonitor {
	return &FileMonitor{File: tlsfile.NewFile(snapshot), reporter: NewReporter(snapshot.Path, events)}
}

// Poll refreshes the file. It reports an error once, on the second poll in a row that
// returns it, since a renewal writes the certificate and the key one after the other.
func (m *FileMonitor) Poll() {
	changed, err := m.Refresh()
	switch {
	case err == nil:
		m.lastError = ""
	case err.Error() != m.lastError:
		m.lastError, m.errorCount = err.Error(), 1
	default:
		m.errorCount++
		if m.errorCount == 2 {
			m.reporter.ReportFailure(fmt.Sprintf("The previous certificate stays in use: %v.", err))
		}
	}
	if changed {
		m.reporter.ReportRenewal(m.Content().Validity)
	}
	m.reporter.ReportExpiry(m.Content().Validity)
}
