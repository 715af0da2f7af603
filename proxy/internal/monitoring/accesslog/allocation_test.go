//go:build !race

// The race detector makes sync.Pool drop items, so allocations are counted without it.

package accesslog_test

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/accesslog"
)

func TestLog_AllocatesNothing(t *testing.T) {
	log := accesslog.New("stdout", new(atomic.Uint64), slog.Default())
	for _, path := range []string{"/", "/\"quoted\"\n", "/invalid\xff", "/" + strings.Repeat("é", 600)} {
		ex := exchange.New()
		ex.Route, ex.RawPath, ex.Verdict = "shop", []byte(path), shedVerdict
		assert.Zero(t, testing.AllocsPerRun(100, func() { log.HandleFinish(ex, 0) }), "%.20q", path)
	}
}
