package bench

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

const (
	apiKeyCount = 1000
	// Requests per second: the quota of each key, and what a key below it offers.
	apiKeyQuota, lowKeyRate = 100, 2
)

// keyCounts counts the responses to one API key.
type keyCounts struct{ admitted, refused atomic.Int64 }

// BenchmarkPluginQuota runs examples/api-quotas on three nodes, with 1,000 active keys. Those
// that exceed their quota offer from 150 to 1,150 requests a second. Each key sends 70%, 25% and
// 5% of its requests to the nodes, in an order that depends on the key.
func BenchmarkPluginQuota(b *testing.B) {
	directory := filepath.Join(nodetest.FindModuleRoot(b), "examples", "api-quotas")
	out, err := nodetest.NewCommand(b, "plugin", "build", directory).CombinedOutput()
	require.NoError(b, err, "%s", out)
	module := filepath.Join(directory, "plugin.wasm")
	defer os.Remove(module)
	for _, exceedingCount := range []int{10, 100, 1000} {
		b.Run(fmt.Sprint("exceeding=", exceedingCount), func(b *testing.B) {
			redis := redistest.Start(b)
			measureQuotas(b, redis, startMembers(b, redis, 3, formatQuotaConfig(module)), exceedingCount)
		})
	}
}

func formatQuotaConfig(module string) string {
	var config strings.Builder
	fmt.Fprintf(&config, `route = [{ respond = 200, gates = ["quota"] }]
[gate.quota]
type = "plugin"
wasm = %q
config.plans.pro = { limit = %d, period = "1s" }
`, module, apiKeyQuota)
	for key := range apiKeyCount {
		fmt.Fprintf(&config, "config.customers.c%d = { plan = 'pro', key_sha256 = '%x' }\n", key, sha256.Sum256([]byte(strconv.Itoa(key))))
	}
	return config.String()
}

func measureQuotas(b *testing.B, redis *redistest.Server, nodes []*nodetest.Node, exceedingCount int) {
	const warmUp, duration = 5 * time.Second, 20 * time.Second
	counts, end := make([]keyCounts, apiKeyCount), time.Now().Add(warmUp+duration)
	var clients sync.WaitGroup
	for nodeIndex, n := range nodes {
		rates := slices.Repeat([]float64{lowKeyRate}, apiKeyCount)
		for key := range rates {
			if key < exceedingCount {
				rates[key] = 150 + 1000/float64(key+1)
			}
			rates[key] *= []float64{0.7, 0.25, 0.05}[(key+nodeIndex)%len(nodes)]
		}
		conn, err := net.Dial("tcp", n.Address)
		require.NoError(b, err)
		defer conn.Close()
		require.NoError(b, conn.SetDeadline(end.Add(testkit.DefaultTimeout)))
		clients.Go(func() { assert.NoError(b, sendPipelinedRequests(conn, rates, end, counts)) })
	}
	time.Sleep(warmUp)
	for key := range counts {
		counts[key].admitted.Store(0)
		counts[key].refused.Store(0)
	}
	start := time.Now()
	_, bytesBefore := readRedisUsage(b, redis)
	clients.Wait()
	seconds := time.Since(start).Seconds()
	_, bytesAfter := readRedisUsage(b, redis)

	var admittedRates, offeredRates []float64
	var totalRate, wronglyRefusedCount float64
	for key := range counts {
		admitted, refused := float64(counts[key].admitted.Load()), float64(counts[key].refused.Load())
		totalRate += (admitted + refused) / seconds
		if key < exceedingCount {
			admittedRates = append(admittedRates, admitted/seconds)
			offeredRates = append(offeredRates, (admitted+refused)/seconds)
		} else {
			wronglyRefusedCount += refused
		}
	}
	b.ReportMetric(totalRate, "requests/s")
	b.ReportMetric(slices.Min(offeredRates), "min-offered/s") // Unless it exceeds the quota, the machine is too slow for this case.
	b.ReportMetric(slices.Min(admittedRates), "min-admitted/s")
	b.ReportMetric(slices.Max(admittedRates), "max-admitted/s")
	b.ReportMetric(wronglyRefusedCount, "wrongly-refused")
	b.ReportMetric((bytesAfter-bytesBefore)/seconds/1e6, "redis-MB/s")
	b.ReportMetric(0, "ns/op")
}

// sendPipelinedRequests sends Poisson arrivals at each key's rate until end, and counts the
// responses. It sends less if the node falls behind.
func sendPipelinedRequests(conn net.Conn, rates []float64, end time.Time, counts []keyCounts) error {
	const step, maxPendingBatches = 10 * time.Millisecond, 8
	batches := make(chan []int, maxPendingBatches)
	go func() {
		defer close(batches)
		var requests []byte
		for ticks := time.Tick(step); time.Now().Before(end); <-ticks {
			var keys []int
			for key, rate := range rates {
				for at := rand.ExpFloat64(); at < rate*step.Seconds(); at += rand.ExpFloat64() {
					keys = append(keys, key)
					requests = append(requests, "GET / HTTP/1.1\r\nHost: api\r\nX-API-Key: "...)
					requests = append(strconv.AppendInt(requests, int64(key), 10), "\r\n\r\n"...)
				}
			}
			batches <- keys
			if _, err := conn.Write(requests); err != nil {
				return // The reader fails too.
			}
			requests = requests[:0]
		}
	}()
	responses := bufio.NewReaderSize(conn, 256<<10)
	for keys := range batches {
		for _, key := range keys {
			switch status, err := readResponseStatus(responses); status {
			case 200:
				counts[key].admitted.Add(1)
			case 429:
				counts[key].refused.Add(1)
			default:
				return fmt.Errorf("found status %d and error %w; expected 200 or 429", status, err)
			}
		}
	}
	return nil
}

// readResponseStatus consumes one response with a Content-Length. net/http would use more CPU than the nodes.
func readResponseStatus(responses *bufio.Reader) (status int, err error) {
	bodyLength := 0
	for {
		line, err := responses.ReadSlice('\n')
		if err != nil {
			return 0, err
		}
		line = bytes.TrimSpace(line)
		if rest, ok := bytes.CutPrefix(line, []byte("HTTP/1.1 ")); ok {
			status, err = strconv.Atoi(string(rest[:len("200")]))
		} else if rest, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			bodyLength, err = strconv.Atoi(string(rest))
		}
		if err != nil {
			return 0, err
		}
		if len(line) == 0 {
			_, err = responses.Discard(bodyLength)
			return status, err
		}
	}
}
