package listener

import (
	"time"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
)

const (
	// maxOverLimitConns is how many connections beyond max_connections are kept until they
	// have received a 503. Any more are closed at once.
	maxOverLimitConns = 1024
	// overLimitHeaderTimeout bounds the time in which such a connection must send its request.
	overLimitHeaderTimeout = 2 * time.Second
)

// An overLimitListener is the clientconn.Listener of a connection beyond max_connections.
// It refuses one request and has the connection closed.
type overLimitListener struct {
	*Listener
	settings config.Listener
}

func newOverLimitListener(l *Listener) *overLimitListener {
	o := &overLimitListener{l, *l.Settings()}
	o.settings.HeaderTimeout = min(o.settings.HeaderTimeout, overLimitHeaderTimeout)
	o.settings.IdleTimeout = o.settings.HeaderTimeout
	return o
}

func (o *overLimitListener) NewRequest(ex *exchange.Exchange, w exchange.ResponseWriter) clientconn.Request {
	limit := float64(o.settings.MaxConnections)
	ex.Verdict = exchange.Verdict{Action: exchange.Shed, Cause: exchange.Cause{
		Gate: "max_connections", Reason: "too many connections", Value: limit, Threshold: limit,
	}}
	return o.Listener.NewRequest(ex, w)
}

func (o *overLimitListener) Settings() *config.Listener { return &o.settings }

func (o *overLimitListener) IsShuttingDown() bool { return true }
