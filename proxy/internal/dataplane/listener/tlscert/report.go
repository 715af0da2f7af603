package tlscert

import (
	"fmt"
	"time"

	"github.com/tidegate/tidegate/internal/tlsfile"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

const (
	// A certificate is expiring in the last sixth of its lifetime, and for 14 days at
	// most. Issuers renew with a third or more left, so by then renewal is overdue.
	expiringLifetimeDivisor = 6
	maxExpiringPeriod       = 14 * 24 * time.Hour
	reminderInterval        = 24 * time.Hour
)

// A Reporter records the events of one certificate. It is not safe for concurrent use.
type Reporter struct {
	subject string // A file or a host name.
	events  event.Recorder

	lastExpiryMessage string
	lastExpiryTime    time.Time
}

// NewReporter returns a reporter whose events have the given subject.
func NewReporter(subject string, events event.Recorder) *Reporter {
	return &Reporter{subject: subject, events: events}
}

// ReportRenewal records that a new certificate is in use.
func (r *Reporter) ReportRenewal(v tlsfile.Validity) {
	r.record(event.CertificateRenewed, fmt.Sprintf("A new certificate for %s is in use, and is valid until %s.", r.subject, formatTime(v.NotAfter)), v)
}

// ReportFailure records that a certificate could not be loaded or obtained.
func (r *Reporter) ReportFailure(message string) {
	r.events.Record(event.Event{Kind: event.CertificateFailed, Subject: r.subject, Message: message})
}

// ReportExpiry records an event if the certificate in use is expiring or outside its
// validity period: when that state begins, and then once in each reminderInterval.
func (r *Reporter) ReportExpiry(v tlsfile.Validity) {
	now := time.Now()
	var kind event.Kind
	var state string
	switch {
	case now.After(v.NotAfter):
		kind, state = event.CertificateExpired, "expired at "+formatTime(v.NotAfter)
	case now.Before(v.NotBefore):
		kind, state = event.CertificateFailed, "is not valid before "+formatTime(v.NotBefore)
	case v.NotAfter.Sub(now) < min(v.NotAfter.Sub(v.NotBefore)/expiringLifetimeDivisor, maxExpiringPeriod):
		kind, state = event.CertificateExpiring, "expires at "+formatTime(v.NotAfter)
	default:
		return
	}
	message := fmt.Sprintf("The certificate for %s %s.", r.subject, state)
	if message != r.lastExpiryMessage || now.Sub(r.lastExpiryTime) >= reminderInterval {
		r.lastExpiryMessage, r.lastExpiryTime = message, now
		r.record(kind, message, v)
	}
}

func (r *Reporter) record(kind event.Kind, message string, v tlsfile.Validity) {
	r.events.Record(event.Event{Kind: kind, Subject: r.subject, Message: message, Details: map[string]any{"not_after": formatTime(v.NotAfter)}})
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
