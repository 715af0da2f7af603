package bench

import (
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

// BenchmarkServerKilled kills one of three servers under load, with default
// settings, and counts the GETs that fail.
func BenchmarkServerKilled(b *testing.B) {
	var servers [3]peer
	for i := range servers {
		address := testkit.ReserveAddress(b)
		servers[i] = startNginx(b, address, fmt.Sprintf("server { listen %s; return 200 ok; }", address))
	}
	n := nodetest.Start(b, fmt.Sprintf("[upstream.shop]\nservers = [%q, %q, %q]\n[[route]]\nupstream = 'shop'\n",
		servers[0].URL, servers[1].URL, servers[2].URL))
	wait := wrkLoad{URL: n.URL, Connections: 256, Duration: 10 * time.Second}.start(b)
	time.Sleep(2 * time.Second) // The rest of the run outlasts the first ejection.
	servers[1].Kill()
	result := wait()
	require.Len(b, n.GetEvents("server.down"), 1)
	b.ReportMetric(float64(result.Requests), "requests")
	b.ReportMetric(float64(result.Refused+result.SocketErrors), "failed")
	b.ReportMetric(result.Max.Seconds()*1000, "slowest-ms")
	b.ReportMetric(0, "ns/op")
}

const hugeBodySize = 5 << 30

// A cyclicReader repeats a block whose size is coprime with every buffer size, so that
// a lost or duplicated chunk changes the checksum.
type cyclicReader struct {
	block  []byte
	offset int
}

func newHugeBody() io.Reader {
	n := &cyclicReader{block: make([]byte, 1_000_003)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(n.block)
	return io.LimitReader(n, hugeBodySize)
}

func (n *cyclicReader) Read(p []byte) (int, error) {
	size := copy(p, n.block[n.offset:])
	n.offset = (n.offset + size) % len(n.block)
	return size, nil
}

func computeChecksum(body io.Reader) string {
	sum := crc32.NewIEEE()
	size, err := io.CopyBuffer(sum, body, make([]byte, 256<<10))
	return fmt.Sprint(size, sum.Sum32(), err)
}

// BenchmarkHugeBody sends a 5 GiB request body and receives a 5 GiB response body, verifies
// both checksums, and reports the node's peak resident memory.
func BenchmarkHugeBody(b *testing.B) {
	expected := computeChecksum(newHugeBody())
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Received", computeChecksum(r.Body))
		if r.ContentLength > 0 {
			w.Header().Set("Content-Length", strconv.Itoa(hugeBodySize))
		}
		_, _ = io.Copy(w, newHugeBody())
	}))
	defer origin.Close()
	for framing, length := range map[string]int64{"sized": hugeBodySize, "chunked": -1} {
		b.Run(framing, func(b *testing.B) {
			n := nodetest.Start(b, fmt.Sprintf("[upstream.shop]\nservers = [%q]\n[[route]]\nupstream = 'shop'\n", origin.URL))
			actual := make(chan string, 1)
			go func() { actual <- roundTripHuge(n.URL, length) }()
			peak := 0.0
			for ; len(actual) == 0; time.Sleep(50 * time.Millisecond) {
				peak = max(peak, getResidentMiB(b, n.PID()))
			}
			require.Equal(b, expected+" up, "+expected+" down", <-actual)
			b.ReportMetric(peak, "peak-MiB")
			b.ReportMetric(getCPUTime(b, n.PID()).Seconds(), "cpu-s")
		})
	}
}

// roundTripHuge returns the checksums of the bodies that each side received, or an error message.
func roundTripHuge(url string, length int64) string {
	request, err := http.NewRequest(http.MethodPut, url, newHugeBody())
	if err != nil {
		return err.Error()
	}
	request.ContentLength = length
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	return response.Header.Get("Received") + " up, " + computeChecksum(response.Body) + " down"
}
