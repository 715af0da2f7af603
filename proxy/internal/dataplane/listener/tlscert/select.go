// Package tlscert selects the certificate for each TLS handshake, and reports the
// rotation and expiry of certificates as events and metrics.
package tlscert

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/tlsfile"
)

// challengeProtocol is the ALPN protocol of the TLS-ALPN-01 challenge (RFC 8737).
const challengeProtocol = "acme-tls/1"

// Managed is the certificate of one host that an ACME CA issues.
type Managed interface {
	// Content returns the certificate, which may have expired, or nil if there is none.
	Content() *tlsfile.Content
	// WaitForContent is Content, after a bounded wait for the first order.
	WaitForContent() *tlsfile.Content
	// NewChallengeCertificate returns the certificate for the pending TLS-ALPN-01 challenge.
	NewChallengeCertificate() (*tls.Certificate, error)
}

// NewServerConfig returns the TLS configuration of a listener. The keys of managed
// are host names in lower case.
func NewServerConfig(files []*tlsfile.File, managed map[string]Managed) *tls.Config {
	cfg := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1", "http/1.0"}}
	if len(managed) > 0 {
		cfg.NextProtos = append(cfg.NextProtos, challengeProtocol)
	}
	cfg.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		host := managed[strings.ToLower(hello.ServerName)]
		if host != nil && slices.Equal(hello.SupportedProtos, []string{challengeProtocol}) {
			return host.NewChallengeCertificate()
		}
		if content := selectContent(files, host, hello, time.Now()); content != nil {
			return content.Certificate, nil
		}
		return nil, fmt.Errorf("there is no certificate for server name %q", hello.ServerName)
	}
	return cfg
}

// selectContent prefers a valid certificate for the server name, then an expired one,
// for which the client gives the clearest error, then the default. Host may be nil.
func selectContent(files []*tlsfile.File, host Managed, hello *tls.ClientHelloInfo, now time.Time) *tlsfile.Content {
	if host != nil {
		if content := host.Content(); content != nil && content.IsValidAt(now) {
			return content
		}
	}
	match := matchServerName(files, hello, now)
	if match != nil && match.IsValidAt(now) {
		return match
	}
	if host != nil {
		match = cmp.Or(host.WaitForContent(), match)
	}
	if match != nil || len(files) == 0 {
		return match
	}
	index := slices.IndexFunc(files, func(f *tlsfile.File) bool { return f.Content().IsValidAt(now) })
	return files[max(index, 0)].Content()
}

// matchServerName prefers a valid certificate to any other, and then an exact name to
// a wildcard. It compares names first, since SupportsCertificate takes microseconds.
func matchServerName(files []*tlsfile.File, hello *tls.ClientHelloInfo, now time.Time) (invalid *tlsfile.Content) {
	hasNoName := hello.ServerName == "" || net.ParseIP(hello.ServerName) != nil
	_, parent, _ := strings.Cut(hello.ServerName, ".")
	for _, expected := range []string{hello.ServerName, "*." + parent} {
		isExpected := func(name string) bool { return len(name) == len(expected) && strings.EqualFold(name, expected) }
		for _, f := range files {
			content := f.Content()
			hasName := hasNoName || slices.ContainsFunc(content.Certificate.Leaf.DNSNames, isExpected)
			if !hasName || hello.SupportsCertificate(content.Certificate) != nil {
				continue
			}
			if content.IsValidAt(now) {
				return content
			}
			invalid = cmp.Or(invalid, content)
		}
	}
	return invalid
}
