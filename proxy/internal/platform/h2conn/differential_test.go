package h2conn

import (
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2/hpack"
)

// A generatedRequest is well-formed about half of the time.
type generatedRequest struct {
	fields, trailers []string
	chunks           []string
	padding          []byte
}

func generateRequest(random *rand.Rand) generatedRequest {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	r := generatedRequest{fields: []string{
		":method: " + pick("GET", "POST", "PUT"), ":scheme: " + pick("http", "https"),
		":authority: a", ":path: " + pick("/", "/a%2Fb?c", "//d"),
	}}
	random.Shuffle(len(r.fields), func(i, j int) { r.fields[i], r.fields[j] = r.fields[j], r.fields[i] })
	for range random.IntN(5) {
		r.fields = append(r.fields, pick("x-a: ", "x-b: ")+pick("", "1", "é", "a\tb", strings.Repeat("long", 5000)))
	}
	for range random.IntN(4) {
		r.chunks = append(r.chunks, strings.Repeat(pick("a", "b"), random.IntN(50)))
	}
	size := len(strings.Join(r.chunks, ""))
	if random.IntN(2) == 0 {
		r.fields = append(r.fields, fmt.Sprint("content-length: ", size))
	}
	if random.IntN(3) == 0 {
		r.fields, r.trailers = append(r.fields, "trailer: x-sum"), []string{"x-sum: 1"}
	}
	if random.IntN(3) == 0 {
		r.padding = make([]byte, random.IntN(256))
	}
	switch index := random.IntN(len(r.fields) + 1); random.IntN(8) {
	case 0:
		r.fields = slices.Delete(r.fields, index%4, index%4+1)
	case 1, 2:
		r.fields = slices.Insert(r.fields, index, pick(
			"X-A: 1", "x a: 1", "x-a: 1\r\nx-b: 2", "x-a: \x00", "x-a: \x7f", ": 1",
			":path: /", ":status: 200", ":other: 1", ":protocol: websocket",
			"connection: close", "transfer-encoding: chunked", "upgrade: h2c", "keep-alive: 1", "te: gzip", "te: trailers",
		))
	case 3:
		r.fields = append(r.fields, fmt.Sprint("content-length: ", max(size+random.IntN(3)-1, 0)))
	case 4:
		r.trailers = append(r.trailers, pick(":path: /", "X-Sum: 1", "x-sum: \n"))
	}
	return r
}

// send returns the response, or "rejected" for a reset or 400.
func (r generatedRequest) send(p *rawPeer) string {
	defer p.socket.Close()
	p.writeFields(1, len(r.chunks)+len(r.trailers) == 0, r.fields...)
	for index, chunk := range r.chunks {
		_ = p.WriteDataPadded(1, index == len(r.chunks)-1 && r.trailers == nil, []byte(chunk), r.padding)
	}
	if r.trailers != nil {
		p.writeFields(1, true, r.trailers...)
	}
	if outcome := p.readOutcome(1); strings.HasPrefix(outcome, "200") {
		return outcome
	}
	return "rejected"
}

func TestServer_AgreesWithNetHTTP(t *testing.T) {
	reference := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, describeRequest(r.Method+" "+r.Host+r.RequestURI, r.Header, body, r.Trailer))
	}))
	reference.Config.Protocols, reference.Config.ErrorLog = new(http.Protocols), log.New(io.Discard, "", 0)
	reference.Config.Protocols.SetUnencryptedHTTP2(true)
	reference.Start()
	defer reference.Close()

	const requestCount = 400
	rejectedCount := 0
	for seed := range uint64(requestCount) {
		request := generateRequest(rand.New(rand.NewPCG(seed, 0)))
		socket, err := net.Dial("tcp", reference.Listener.Addr().String())
		require.NoError(t, err)
		expected := request.send(newRawClient(t, socket))
		_, socket = startServer(t)
		assert.True(t, expected == request.send(newRawClient(t, socket)), "seed %d: %.40q; net/http: %.40s", seed, request, expected)
		if expected == "rejected" {
			rejectedCount++
		}
	}
	assert.InDelta(t, requestCount/2, rejectedCount, requestCount/4)
}

func TestAppendField_DecodesWithHPACK(t *testing.T) {
	for _, name := range []string{":path", "Content-Type", "WWW-Authenticate", "X-Other", strings.Repeat("N", 300)} {
		for _, size := range []int{0, 126, 127, 128, 255, 20_000} {
			value := strings.Repeat("V", size)
			actual, err := hpack.NewDecoder(0, nil).DecodeFull(AppendField(nil, name, value))
			require.NoError(t, err)
			assert.Equal(t, []Field{{Name: strings.ToLower(name), Value: value}}, actual)
		}
	}
}
