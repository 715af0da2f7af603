package bench

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/scenario"
)

var realIncidents = []struct {
	name  string
	build func(scenario.Shape) *scenario.Scenario
}{
	{"spike", buildFivefoldSurge},
	{"slow-endpoint", func(shape scenario.Shape) *scenario.Scenario { return buildScenario("pool-exhausted", shape) }},
	{"cold-deploy", func(shape scenario.Shape) *scenario.Scenario { return buildScenario("slow-deploy", shape) }},
	{"slow-uploads", buildSlowUploads},
}

// BenchmarkRealServices compares `tidegate run --to` with a tuned HAProxy, in
// front of real servers. The programs run concurrently, and the proxies in turn.
func BenchmarkRealServices(b *testing.B) {
	commands := map[string]commandFunc{}
	for _, incident := range realIncidents {
		var tidegateTrials, haproxyTrials []*trial
		for _, p := range programs {
			name := p.name + "/" + incident.name
			if !isSelected(b, name) {
				continue
			}
			if commands[p.name] == nil {
				commands[p.name] = p.build(b, p.shape)
			}
			s, newCommand := incident.build(p.shape), commands[p.name]
			startServers := func(t testing.TB, p *playback) []string { return startProgram(t, p, newCommand) }
			newRealTrial := func(deploy deployFunc) *trial {
				return &trial{name: name, scenario: s, startServers: startServers, deploy: deploy, connect: connectHTTP}
			}
			tidegateTrials = append(tidegateTrials, newRealTrial(deployTidegateWithoutFile))
			haproxyTrials = append(haproxyTrials, newRealTrial(deployHAProxyByPath))
		}
		playTrials(b, tidegateTrials)
		playTrials(b, haproxyTrials)
		for i, tidegateTrial := range tidegateTrials {
			haproxyTrial := haproxyTrials[i]
			runReport(b, tidegateTrial.name, func(b *testing.B) { reportComparison(b, tidegateTrial, haproxyTrial) }, tidegateTrial, haproxyTrial)
		}
	}
}

// reportComparison reports goodput and the other endpoint's answered percentage,
// each with Tidegate's lead in points.
func reportComparison(b *testing.B, tidegateTrial, haproxyTrial *trial) {
	s := tidegateTrial.scenario
	haproxyMetrics := s.Score(haproxyTrial.run)
	for i, metric := range s.Score(tidegateTrial.run) {
		if name := strings.TrimSuffix(metric.Name, "-%"); name == "goodput" || name == "answered" {
			b.ReportMetric(metric.Value, "tidegate-"+metric.Name)
			b.ReportMetric(haproxyMetrics[i].Value, "haproxy-"+metric.Name)
			b.ReportMetric(metric.Value-haproxyMetrics[i].Value, name+"-points")
		}
	}
	b.ReportMetric(1000*max(tidegateTrial.lagP99, haproxyTrial.lagP99), "generator-lag-ms")
}

// buildSlowUploads sends ordinary requests at 80% of capacity. The other endpoint
// gets an upload of 5 s every 0.8 s, so that six or seven are in progress.
func buildSlowUploads(shape scenario.Shape) *scenario.Scenario {
	s := buildScenario("pool-exhausted", shape)
	ordinary, other := s.Flows[0], s.Flows[1]
	other.Path, other.Delivery, other.Timeout = "/upload", slowUpload, 10
	s.Requests = nil
	random, rate := rand.New(rand.NewPCG(*overloadSeed, 1)), 0.8*shape.GetCapacity()
	for at := 0.0; at < s.End; at += random.ExpFloat64() / rate {
		s.Requests = append(s.Requests, scenario.Request{At: at, Flow: ordinary, Job: ordinary.DrawJob(random)})
	}
	addBursts(s, other, 1, 0.8)
	return s
}

func deployTidegateWithoutFile(t testing.TB, _ *playback, servers []string) deployment {
	address := testkit.ReserveAddress(t)
	cmd := nodetest.NewCommand(t, "run", "--to", "http://"+servers[0], "--listen", address, "--admin", testkit.ReserveAddress(t))
	cmd.Env = append(cmd.Env, "TIDEGATE_CACHE="+t.TempDir())
	startPeer(t, address, cmd)
	return deployment{addresses: []string{address}}
}

// deployHAProxyByPath limits /items to the service's workers, and queues for
// half of the clients' timeout. Its buffer holds a whole upload.
func deployHAProxyByPath(t testing.TB, p *playback, servers []string) deployment {
	address := testkit.ReserveAddress(t)
	startHAProxy(t, address, fmt.Sprintf(`
  option http-buffer-request
  http-reuse always
  timeout queue %.0fms
global
  tune.bufsize 131072
frontend proxy
  bind %s
  use_backend items if { path_beg /items/ }
  default_backend others
backend items
  server shop %s maxconn %d
backend others
  server shop %[3]s maxconn 100`, 1000*p.scenario.Flows[0].Timeout/2, address, servers[0], p.scenario.Shape.Workers))
	return deployment{addresses: []string{address}}
}
