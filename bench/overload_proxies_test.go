package bench

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// A deployment is what clients connect to.
type deployment struct {
	addresses []string // By node index.
	nodes     []*nodetest.Node
}

// A deployFunc starts proxies in front of the servers with the given addresses.
type deployFunc func(t testing.TB, p *playback, servers []string) deployment

// restartNodes stops all nodes with SIGTERM, and starts them again.
func (d deployment) restartNodes() {
	for _, n := range d.nodes {
		n.Signal(syscall.SIGTERM)
	}
	for _, n := range d.nodes {
		n.Wait()
		n.Start()
	}
}

// defaultRoutes leaves the limiter at its defaults.
const defaultRoutes = `
route = [
  { upstream = "shop", tenant = "header:X-Tenant" },
  { upstream = "shop", tenant = "header:X-Tenant", path = "/critical", priority = "critical" },
]
`

// deployTidegate gives each node an empty cache directory, because nodes store
// learnt capacity there.
func deployTidegate(routes string) deployFunc {
	return func(t testing.TB, p *playback, servers []string) (d deployment) {
		config := routes + fmt.Sprintf("upstream.shop.servers = ['%s']\n", strings.Join(servers, "', '"))
		if p.scenario.Clustered {
			redis := redistest.Start(t)
			config += fmt.Sprintf("cluster = { name = 'bench', redis = %q }\n", redis.URL())
			if p.scenario.RedisLostAt > 0 {
				p.schedule(p.scenario.RedisLostAt, redis.Kill)
			}
		}
		for range p.scenario.NodeWeights {
			n := nodetest.New(t, config)
			n.Env = append(n.Env, "TIDEGATE_CACHE="+t.TempDir())
			n.Start()
			d.addresses, d.nodes = append(d.addresses, n.Address), append(d.nodes, n)
		}
		return d
	}
}

// deployNothing connects every client to the first server.
func deployNothing(_ testing.TB, p *playback, servers []string) deployment {
	return deployment{addresses: slices.Repeat(servers[:1], len(p.scenario.NodeWeights))}
}

func deployNginx(t testing.TB, _ *playback, servers []string) deployment {
	return deployment{addresses: []string{startNginxProxy(t, proxySetup{origin: servers[0]}).Address}}
}

// deployHAProxy is told the number of workers, and which requests are critical.
func deployHAProxy(t testing.TB, p *playback, servers []string) deployment {
	address := testkit.ReserveAddress(t)
	startHAProxy(t, address, fmt.Sprintf(`
listen proxy
  bind %s
  http-reuse always
  timeout queue 50ms
  http-request set-priority-class int(-1) if { path_beg /critical }
  server shop %s maxconn %d`, address, servers[0], p.scenario.Shape.Workers))
	return deployment{addresses: []string{address}}
}
