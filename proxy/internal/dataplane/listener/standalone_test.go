package listener_test

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/pipeline"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/routestats"
	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
)

type buggyGate struct{}

func (buggyGate) Decide(ex *exchange.Exchange) exchange.Verdict {
	if len(ex.Query) > 0 {
		panic("a bug")
	}
	return exchange.Verdict{}
}

// startListener runs a listener without a node. Its route has a buggyGate and a fixed response.
func startListener(t *testing.T, capacity *listener.Capacity) (*listener.Listener, *routestats.Meter) {
	cfg, err := config.Parse("proxy.toml", "[[listener]]\naddress = '127.0.0.1:0'\n"+fixedRoute)
	require.NoError(t, err)
	routes, meter := new(pipeline.Pipeline), new(routestats.Meter)
	routes.Add(&pipeline.Route{Config: cfg.Routes[0], Meter: meter, Gates: []pipeline.Gate{pipeline.NewGate("buggy", buggyGate{})}})
	l := listener.NewListener("127.0.0.1:0", capacity, func() bool { return true },
		event.NewJournal("test"), slog.New(slog.DiscardHandler))
	require.NoError(t, l.Bind())
	t.Cleanup(func() { _ = l.Close() })
	l.Use(listener.Setup{Cutoff: t.Context(), Config: cfg.Listeners[0], Pipeline: routes})
	go l.Run(t.Context())
	return l, meter
}

func TestPanic_FailsOnlyOneRequest(t *testing.T) {
	t.Parallel()
	l, meter := startListener(t, new(listener.Capacity))
	client := dial(t, l.Address())
	assert.Equal(t, http.StatusInternalServerError, client.send("GET /?panic HTTP/1.1\nHost: a\n\n").readResponse().status)
	assert.Equal(t, "fixed", client.send(getRequest).readResponse().body)
	assert.EqualValues(t, 2, meter.Totals().Requests)
	assert.EqualValues(t, 1, l.Status().Failures["panic"])
}

func TestMemoryRefusal_LingersSoThatAnUploadingClientGets503(t *testing.T) {
	t.Parallel()
	budget := new(membudget.Budget)
	budget.SetCapacity(16 << 10) // It holds a connection, but no header that needs a second read.
	l, _ := startListener(t, listener.NewCapacity(budget))
	header := "POST / HTTP/1.1\nHost: a\nCookie: " + strings.Repeat("c", 20_000) + "\n"
	client := dial(t, l.Address()).send(withBody(header, strings.Repeat("x", 16<<20)))
	assert.Equal(t, http.StatusServiceUnavailable, client.readResponse().status)
	client.expectEOF()
}
