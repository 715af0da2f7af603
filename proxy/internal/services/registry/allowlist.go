package registry

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"syscall"
	"time"

	"github.com/tidegate/tidegate/internal/tlsfile"
	"github.com/tidegate/tidegate/proxy/internal/config"
)

// An Allowlist holds the networks in which instances may be contacted. It prevents
// server-side request forgery through a registration.
type Allowlist []config.Network

// awsMetadataIPv6 contains AWS's instance metadata service, and lies in a private range.
var awsMetadataIPv6 = netip.MustParsePrefix("fd00:ec2::/32")

// CheckAddress returns an error if ip may not be dialled.
func (a Allowlist) CheckAddress(ip netip.Addr) error {
	ip = ip.Unmap().WithZone("")
	switch {
	case ip.IsLinkLocalUnicast() || ip.IsMulticast() || ip.IsUnspecified() || awsMetadataIPv6.Contains(ip):
		return fmt.Errorf("%s is never allowed as the address of an instance", ip)
	case !slices.ContainsFunc(a, func(n config.Network) bool { return n.Contains(ip) }):
		return fmt.Errorf("%s is outside [registry] allow", ip)
	}
	return nil
}

// checkURL applies CheckAddress to a URL whose host is an IP address. A host name is
// checked later, when it is dialled.
func (a Allowlist) checkURL(u *url.URL) error {
	if ip, err := netip.ParseAddr(u.Hostname()); err == nil {
		return a.CheckAddress(ip)
	}
	return nil
}

// newHTTPClient returns a client that dials only allowed addresses, uses no proxy and follows no redirect.
func (a Allowlist) newHTTPClient(tlsClient *tlsfile.Client) *http.Client {
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		remote, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return a.CheckAddress(remote.Addr())
	}}
	return &http.Client{
		Transport: tlsClient.NewTransport(&http.Transport{
			DialContext: dialer.DialContext, TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConns: maxConcurrentPolls, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 64 << 10,
		}),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
