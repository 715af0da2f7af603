//go:build integration

package bench

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/job"
	"github.com/tidegate/tidegate/internal/redisconn"
	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

const (
	minFaultJobCount = 20000
	maxFaultJobCount = 200000
	outageDuration   = 30 * time.Second
	// One job in longJobInterval takes longJobDuration, so that each worker holds
	// claims at each fault.
	longJobInterval = 200
	longJobDuration = 3 * time.Second
)

// A redisFault returns when Redis has recovered from it.
type redisFault struct {
	name   string
	inject func()
}

func startClusterFaults(t *testing.T) (url string, faults []redisFault) {
	c := redistest.StartClusterForReshard(t, redisconn.Keys("bench").Key("queue:q", ""),
		"--appendonly", "yes", "--appendfsync", "always", "--cluster-node-timeout", "4000")
	source, target := c.Masters[0], c.Masters[1]
	replica := c.AddReplica(target)
	return c.URL(), []redisFault{
		{"reshard", func() { c.Reshard(source, target) }},
		{"planned failover", func() {
			require.NoError(t, replica.NewClient().ClusterFailover(t.Context()).Err())
			replica.WaitForPromotion()
			target.WaitForSync()
		}},
		{"primary killed", func() {
			replica.Kill()
			target.WaitForPromotion()
			replica.Start()
			replica.WaitForSync()
		}},
		{"outage, killed", func() {
			for _, s := range c.Servers() {
				s.Kill()
			}
			time.Sleep(outageDuration)
			for _, s := range c.Servers() {
				s.Start()
			}
			c.WaitUntilUp()
		}},
	}
}

func startSentinelFaults(t *testing.T) (url string, faults []redisFault) {
	s := redistest.StartSentinelWithReplicas(t, 2, "--appendonly", "yes")
	servers := append([]*redistest.Server{s.Master}, s.Replicas...)
	sentinel := redis.NewSentinelClient(&redis.Options{Addr: s.Address})
	t.Cleanup(func() { _ = sentinel.Close() })
	getPrimary := func() *redistest.Server {
		address := strings.Join(sentinel.GetMasterAddrByName(t.Context(), "main").Val(), ":")
		return servers[slices.IndexFunc(servers, func(s *redistest.Server) bool { return s.Address == address })]
	}
	signalAll := func(signal os.Signal) {
		for _, s := range servers {
			s.Signal(signal)
		}
	}
	return s.URL(), []redisFault{
		{"planned failover", func() {
			former := getPrimary()
			testkit.WaitUntil(t, "the failover starts", func() bool { return sentinel.Failover(t.Context(), "main").Err() == nil })
			former.WaitForSync()
		}},
		{"outage, frozen", func() {
			signalAll(syscall.SIGSTOP)
			time.Sleep(outageDuration)
			signalAll(syscall.SIGCONT)
		}},
		{"primary killed", func() {
			former := getPrimary()
			former.Kill()
			testkit.WaitUntil(t, "a replica is promoted", func() bool { return getPrimary() != former })
		}},
		{"replica killed", func() {
			primary := getPrimary()
			for _, s := range servers {
				if s != primary {
					s.Kill()
				}
			}
		}},
	}
}

// A deliveryCounter is a service that counts the jobs that it gets more than once.
type deliveryCounter struct {
	jobIDs                        sync.Map
	deliveryCount, duplicateCount atomic.Int64
}

func (c *deliveryCounter) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	if _, seen := c.jobIDs.LoadOrStore(request.Header.Get(job.IDHeader), true); seen {
		c.duplicateCount.Add(1)
	}
	serial := c.deliveryCount.Add(1)
	if serial%longJobInterval == 0 {
		time.Sleep(longJobDuration)
	}
	fmt.Fprintf(w, "%s:%d", body, serial)
}

// runFaults submits jobs to two nodes without a pause, while three workers run
// them and each fault is injected in turn. With max_attempts = 1, a claim that
// is taken over shows as a dead letter.
func runFaults(t *testing.T, url string, faults []redisFault) {
	counter := new(deliveryCounter)
	service := httptest.NewServer(counter)
	t.Cleanup(service.Close)
	r := &crashRun{t: t, redis: url, service: service.URL, client: &http.Client{Timeout: testkit.DefaultTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	defer r.client.CloseIdleConnections()
	for i := range r.nodes {
		r.nodes[i] = nodetest.Start(t, formatQueueConfig(url, "max_backlog = 200000\nmax_attempts = 1"))
	}
	for i := range r.workers {
		r.startWorker(i)
	}
	var (
		clients sync.WaitGroup
		stopped atomic.Bool
	)
	stopClients := func() {
		stopped.Store(true)
		clients.Wait()
	}
	defer stopClients()
	for range 32 {
		clients.Go(func() {
			for !stopped.Load() && r.lastJobNumber.Load() < maxFaultJobCount && r.submit(r.lastJobNumber.Add(1)) {
				time.Sleep(30 * time.Millisecond)
			}
		})
	}
	waitForMoreJobs := func() {
		expected := r.lastJobNumber.Load() + int64(minFaultJobCount/(len(faults)+1))
		testkit.WaitUntil(t, "more jobs are accepted", func() bool { return r.lastJobNumber.Load() >= expected })
	}
	waitForMoreJobs()
	for _, fault := range faults {
		fault.inject()
		waitForMoreJobs()
		t.Logf("after %s: %d jobs, %d duplicate deliveries, %d refusals", fault.name, r.lastJobNumber.Load(), counter.duplicateCount.Load(),
			r.nodes[0].GetItem("queues", "q").Get("refused.redis").Int()+r.nodes[1].GetItem("queues", "q").Get("refused.redis").Int())
	}
	stopClients()

	var counts crashCounts
	r.verify(&counts)
	t.Logf("%d jobs: %d answered at once, %d results fetched, %d dead letters, %d deliveries, %d duplicates",
		r.lastJobNumber.Load(), counts.syncResponses, counts.results, counts.dead, counter.deliveryCount.Load(), counter.duplicateCount.Load())
	require.EqualValues(t, r.lastJobNumber.Load(), counts.syncResponses+counts.results)
	require.Zero(t, r.nodes[0].GetItem("queues", "q").Get("dead").Int())
	require.Zero(t, counter.duplicateCount.Load())
}

func TestQueue_RunsEachJobOnceThroughRedisFaults(t *testing.T) {
	latest := filepath.Join(nodetest.FindModuleRoot(t), ".build", "tools", "redis-server", "bin")
	testkit.RequireProgram(t, filepath.Join(latest, "redis-server"))
	for version, path := range map[string]string{"system": os.Getenv("PATH"), "latest": latest + ":" + os.Getenv("PATH")} {
		for topology, start := range map[string]func(*testing.T) (string, []redisFault){"cluster": startClusterFaults, "sentinel": startSentinelFaults} {
			t.Run(version+"-"+topology, func(t *testing.T) {
				t.Setenv("PATH", path)
				url, faults := start(t)
				runFaults(t, url, faults)
			})
		}
	}
}
