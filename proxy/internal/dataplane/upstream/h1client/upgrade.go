package h1client

import (
	"bytes"
	"errors"
	"fmt"
	"net"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/platform/netpoll"
)

// idleTunnelMemory is what an idle tunnel holds besides its request, in bytes: a deeper stack and the connection to the server.
const idleTunnelMemory = 4 << 10

// getUpgradeOffer returns the client's Upgrade header, or nil if it must be ignored.
// A tunnel that carried HTTP would let requests bypass the routes and their gates.
func (t *roundTrip) getUpgradeOffer() []byte {
	if len(t.Exchange.Upgrade) == 0 {
		return nil
	}
	if _, canUpgrade := t.Writer.(exchange.Upgrader); !canUpgrade {
		return nil
	}
	for protocol := range http1.Tokens(t.Exchange.Upgrade) {
		name, _, _ := bytes.Cut(protocol, []byte("/"))
		for _, forbidden := range [...]string{"h2c", "h2", "http", "tls"} {
			if httpmsg.EqualFold(name, forbidden) {
				return nil
			}
		}
	}
	return t.Exchange.Upgrade
}

// isOffered reports whether chosen lists at least one protocol, and only protocols that offer lists.
func isOffered(offer, chosen []byte) (hasProtocol bool) {
	for protocol := range http1.Tokens(chosen) {
		if !http1.HasToken(offer, string(protocol)) {
			return false
		}
		hasProtocol = true
	}
	return hasProtocol
}

// runTunnel relays a 101 response, and then copies bytes in both directions until both have ended.
func (t *roundTrip) runTunnel() error {
	t.isNotReusable = true
	if offer := t.getUpgradeOffer(); !isOffered(offer, t.hop.Upgrade) {
		return exchange.BadResponse.Wrap(fmt.Errorf("upstream switched to protocol %q, expected one of %q", t.hop.Upgrade, offer))
	}
	t.AcceptHeader(monotime.Now())
	t.ReleasePermit(exchange.Dropped)
	if t.isUploading() {
		t.waitForUpload()
	}
	if t.isUploading() {
		return exchange.ClientTimeout.Wrap(errors.New("request body had not ended when the upstream switched protocols"))
	}
	client, err := t.Writer.(exchange.Upgrader).Upgrade(&t.Header, t.hop.Upgrade)
	if err != nil {
		return err
	}
	clientSocket := getTunnelSocket(client)
	if clientSocket == nil {
		return exchange.Internal.Wrap(fmt.Errorf("upgraded connection is a %T, expected a socket", client))
	}
	t.conn.socket.SetWriteInstant(0)
	buffered := bytes.Clone(t.readBuffer.Bytes())
	t.readBuffer.Release()
	t.writeBuffer, t.hop, t.chunkDecoder = nil, http1.Hop{}, http1.ChunkDecoder{}
	t.DropBuffers()
	ex := t.Exchange
	ex.Memory.Grow(ex.ListenerMemory + ex.GetHeaderMemory() + idleTunnelMemory - ex.Memory.Size())
	copyTunnel(ex, tunnelEnd{client, clientSocket}, tunnelEnd{t.conn.stream, t.conn.socket.Conn}, buffered)
	return nil
}

// A tunnelSocket is what a tunnel's end waits on: a *netpoll.Conn, or an HTTP/2 stream.
type tunnelSocket interface {
	Park(deadline monotime.Instant, handler netpoll.IdleHandler)
	ShortenIdleDeadline(deadline monotime.Instant, handler netpoll.IdleHandler)
	SetReadInstant(deadline monotime.Instant)
	SetWriteInstant(deadline monotime.Instant)
	Close() error
}

// getTunnelSocket returns the socket beneath an upgraded connection, or nil if it has none.
func getTunnelSocket(conn net.Conn) tunnelSocket {
	if socket := netpoll.Unwrap(conn); socket != nil {
		return socket
	}
	socket, _ := conn.(tunnelSocket)
	return socket
}
