package clientip

import (
	"bufio"
	"io"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
)

var trustedProxies = Proxies{netip.MustParsePrefix("10.0.0.0/8")}

func newIdentifiedExchange(peer string, lines ...string) *exchange.Exchange {
	ex := &exchange.Exchange{Client: netip.MustParseAddr(peer), Host: []byte("shop")}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		ex.Headers.Add([]byte(name), []byte(value))
	}
	trustedProxies.Identify(ex)
	return ex
}

func formatHeaders(ex *exchange.Exchange) string {
	return strings.ReplaceAll(string(http1.AppendHeaders(nil, ex.Headers)), "\r\n", "|")
}

func TestIdentify_SelectsRightmostUntrustedAddress(t *testing.T) {
	for chain, expected := range map[string]string{
		"":                                "10.0.0.1",
		"192.0.2.6, 192.0.2.1, 10.0.0.2":  "192.0.2.1",
		"10.0.0.3,, 10.0.0.2":             "10.0.0.3",
		"192.0.2.6, unknown, 10.0.0.2":    "10.0.0.2",
		"192.0.2.1:4711":                  "192.0.2.1",
		"[2001:db8::1]:4711":              "2001:db8::1",
		"fe80::1%eth0, ::ffff:10.200.0.2": "fe80::1",
	} {
		assert.Equal(t, expected, newIdentifiedExchange("10.0.0.1", "X-Forwarded-For: "+chain).Client.String(), chain)
	}
}

func TestIdentify_KeepsForwardingHeadersOnlyFromTrustedPeer(t *testing.T) {
	lines := []string{
		"x-forwarded-for: 192.0.2.6", "X-Forwarded-Proto: https", "X-Request-Id: 7", "X_Forwarded_Host: b",
		"Forwarded: for=c", "X-Real-IP: d", "X-Real-IPs: e", "X-Forwarded-For: 192.0.2.1",
	}
	assert.Equal(t, "X-Request-Id: 7|X-Real-IPs: e|X-Forwarded-For: 192.0.2.9|X-Forwarded-Proto: http|X-Forwarded-Host: shop|", formatHeaders(newIdentifiedExchange("192.0.2.9", lines...)))
	assert.Equal(t, "x-forwarded-for: 192.0.2.6, 192.0.2.1, 10.0.0.1|"+strings.Join(lines[1:7], "|")+"|X-Forwarded-Host: shop|", formatHeaders(newIdentifiedExchange("10.0.0.1", lines...)))
}

func TestIdentify_GeneratesMissingOrOversizedRequestID(t *testing.T) {
	first, second := newIdentifiedExchange("::1"), newIdentifiedExchange("::1", "X-Request-Id: "+strings.Repeat("x", 201))
	assert.Regexp(t, `^X-Forwarded.*\|X-Request-Id: [0-9a-f]{32}\|$`, formatHeaders(second))
	assert.NotEqual(t, first.RequestID, second.RequestID)
}

func TestGetTenant_UsesIPv6Prefix(t *testing.T) {
	assert.Equal(t, "2001:db8:0:1::/64", string(GetTenant(newIdentifiedExchange("2001:db8:0:1:2:3:4:5"))))
}

var proxyHeaders = map[string]string{
	"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n": "192.0.2.1",
	"PROXY TCP6 2001:db8::1 ::1 1 2\r\n":     "2001:db8::1",
	"PROXY UNKNOWN\r\n":                      "invalid IP",
	v2Signature + "\x20\x00\x00\x00":         "invalid IP",
	v2Signature + "\x21\x11\x00\x10\xc0\x00\x02\x01\xc0\x00\x02\x02\x00\x01\x00\x02\x04\x00\x01\x00": "192.0.2.1",
	v2Signature + "\x21\x21\x00\x24\x20\x01" + strings.Repeat("\x00", 34):                            "2001::",

	"GET / HTTP/1.1\r\n":                               "",
	"PROXY TCP4 192.0.2.1\r\n":                         "",
	"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\n":             "",
	"PROXY UNKNOWN" + strings.Repeat(" ", 99) + "\r\n": "",
	v2Signature + "\x11\x11\x00\x00":                   "",
	v2Signature + "\x21\x11\x00\x01x":                  "",
}

func TestReadProxyHeader_ParsesBothVersions(t *testing.T) {
	for header, expected := range proxyHeaders {
		r := bufio.NewReader(strings.NewReader(header + "rest"))
		source, err := ReadProxyHeader(r)
		if expected == "" {
			assert.Error(t, err, "%q", header)
			continue
		}
		require.NoError(t, err, "%q", header)
		rest, _ := io.ReadAll(r)
		assert.Equal(t, expected+" rest", source.String()+" "+string(rest))
	}
}

func FuzzProxyHeader(f *testing.F) {
	for header := range proxyHeaders {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, input string) {
		if source, err := ReadProxyHeader(bufio.NewReader(strings.NewReader(input))); err != nil {
			require.False(t, source.IsValid())
		}
	})
}

func FuzzForwardedFor(f *testing.F) {
	f.Add("[::1]:1, 10.0.0.2:3,")
	f.Fuzz(func(t *testing.T, forged string) {
		require.Equal(t, "192.0.2.1", newIdentifiedExchange("10.0.0.1", "X-Forwarded-For: "+forged+", 192.0.2.1").Client.String())
		require.True(t, newIdentifiedExchange("10.0.0.1", "X-Forwarded-For: "+forged).Client.IsValid())
	})
}
