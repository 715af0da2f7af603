package source

import (
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

func newBacklogSource(combine string) (*Header, *gauge.Gauge) {
	cfg, g := &config.Gauge{StaleAfter: time.Minute}, gauge.New("g")
	cfg.Header, cfg.ServerCombine = "X-Backlog", combine
	g.SetStaleAfter(cfg.StaleAfter)
	return NewHeader(cfg, NewFeed(g, cfg.Transforms)), g
}

func newBacklogHeaders(value string) httpmsg.Headers {
	return httpmsg.Headers{{Name: []byte("x-backlog"), Value: []byte(value)}}
}

func TestHeader_CombinesFreshServers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, g := newBacklogSource("max")
		values := recordValues(g)
		h.Observe("a", newBacklogHeaders("60"))
		h.Observe("a", newBacklogHeaders("60"))
		h.Observe("b", newBacklogHeaders("5"))
		h.Observe("b", nil)
		h.Observe("b", newBacklogHeaders("lots"))
		assert.Contains(t, g.Read().Error, `"lots"`)
		for range 2 {
			time.Sleep(40 * time.Second)
			h.Observe("b", newBacklogHeaders("5"))
		}
		assert.Equal(t, []float64{60, 60, 60, 5}, *values)
	})
}

func TestHeader_KeepsLastValueOfEachServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, g := newBacklogSource("sum")
		go h.Run(t.Context())
		var servers sync.WaitGroup
		for server := range 8 {
			servers.Go(func() {
				for i := range 501 {
					h.Observe(strconv.Itoa(server), newBacklogHeaders(strconv.Itoa(i)))
				}
			})
		}
		servers.Wait()
		synctest.Wait()
		assert.Equal(t, 4000.0, g.Read().Value)
	})
}

func TestHeader_BatchesUpdatesOfManyServers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, g := newBacklogSource("sum")
		go h.Run(t.Context())
		for server := range 500 {
			h.Observe(strconv.Itoa(server), newBacklogHeaders("2"))
		}
		time.Sleep(20 * time.Millisecond)
		assert.Equal(t, 1000.0, g.Read().Value)
		assert.Less(t, g.SampleCount(), uint64(110))
	})
}

func TestHeader_AllocatesNothing(t *testing.T) {
	h, _ := newBacklogSource("max")
	one, other := newBacklogHeaders("1"), newBacklogHeaders("2.5")
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		h.Observe("a", one)
		h.Observe("a", other)
	}))
}

func BenchmarkHeader(b *testing.B) {
	for name, responses := range map[string][2]httpmsg.Headers{"same": {newBacklogHeaders("1"), newBacklogHeaders("1")}, "changing": {newBacklogHeaders("1"), newBacklogHeaders("2")}} {
		b.Run(name, func(b *testing.B) {
			h, _ := newBacklogSource("max")
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				h.Observe("a", responses[i%2])
			}
		})
	}
}
