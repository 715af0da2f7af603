package upstream

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

func TestTap_ReadsAndRemovesTrailers(t *testing.T) {
	address, _ := startRawServer(t, respondAlways(statusLineOK+"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nLoad: 7\r\nA: 1\r\n\r\n"))
	u, settings := newFixture(t, "", address), parseSettings(t, "", address)
	var loads []string
	settings.Tap = func(_ string, headers *httpmsg.Headers) {
		load, _ := headers.Get("load")
		loads = append(loads, string(load))
		headers.Remove("load")
	}
	u.Configure(settings)
	c := newGET()
	c.mustFetch(t, u)
	assert.Equal(t, []string{"", "7"}, loads)
	assert.Equal(t, "A: 1|", formatHeaders(c.Trailers))
}

func TestTap_ReadsAndRemovesHeaders(t *testing.T) {
	address, _ := startRawServer(t, respondAlways(statusLineOK+"Load: 7\r\nA: 1\r\nContent-Length: 0\r\n\r\n"))
	u, settings, tapped := newFixture(t, "", address), parseSettings(t, "", address), ""
	settings.Tap = func(server string, headers *httpmsg.Headers) {
		load, _ := headers.Get("load")
		tapped = server + " " + string(load)
		headers.Remove("load")
	}
	u.Configure(settings)
	c := newGET()
	c.mustFetch(t, u)
	assert.Equal(t, address+" 7", tapped)
	assert.Equal(t, "A: 1|", formatHeaders(c.Header.Headers))
}
