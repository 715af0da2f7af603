package listener_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// A message is a request or a response, independent of its segmentation.
type message struct {
	header   string // The start line and the headers, without framing.
	body     []byte
	chunked  bool
	trailers string
}

func drawHeaders(t *rapid.T, label string) string {
	name := rapid.OneOf(rapid.StringMatching(`[Aa]-[A-Za-z0-9_.!-]{1,12}`), rapid.SampledFrom([]string{"Cookie", "set-cookie", "ETag", "Date", "User-Agent"}))
	value := rapid.StringMatching(`([!-~é]([ -~\té]{0,200}[!-~])?)?`)
	line := rapid.Custom(func(t *rapid.T) string { return name.Draw(t, "name") + ": " + value.Draw(t, "value") + "\n" })
	return strings.Join(rapid.SliceOfN(line, 0, 12).Draw(t, label), "")
}

func drawMessage(t *rapid.T, start string) message {
	m := message{header: start + drawHeaders(t, "headers"), chunked: rapid.Bool().Draw(t, "chunked")}
	m.body = make([]byte, rapid.OneOf(rapid.IntRange(0, 64), rapid.IntRange(0, 20_000), rapid.IntRange(0, 300_000)).Draw(t, "size"))
	_, _ = rand.NewChaCha8([32]byte{rapid.Byte().Draw(t, "content")}).Read(m.body)
	if m.chunked {
		m.trailers = drawHeaders(t, "trailers")
	}
	return m
}

func (m message) formatHeader() string {
	if m.chunked {
		return m.header + "Transfer-Encoding: chunked\n\n"
	}
	return fmt.Sprintf("%sContent-Length: %d\n\n", m.header, len(m.body))
}

// sendTo writes the message in the background, in chunks and writes of random sizes.
func (m message) sendTo(w io.Writer, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	split := func(data []byte, use func([]byte)) {
		for len(data) > 0 {
			n := min(len(data), 1+random.IntN(1<<random.IntN(17)))
			use(data[:n])
			data = data[n:]
		}
	}
	all := []byte(lineEndReplacer.Replace(m.formatHeader()))
	if m.chunked {
		split(m.body, func(chunk []byte) { all = fmt.Appendf(all, "%x\r\n%s\r\n", len(chunk), chunk) })
		all = append(all, lineEndReplacer.Replace("0\n"+m.trailers+"\n")...)
	} else {
		all = append(all, m.body...)
	}
	go split(all, func(segment []byte) { _, _ = w.Write(segment) })
}

func (m message) expectOn(w *testConn) {
	require.Equal(w.t, m.formatHeader(), w.readForwardedHeader())
	body := io.LimitReader(w.in, int64(len(m.body)))
	if m.chunked {
		body = httputil.NewChunkedReader(w.in)
	}
	actual, err := io.ReadAll(body)
	require.NoError(w.t, err)
	require.True(w.t, string(m.body) == string(actual), "the body changed")
	if m.chunked {
		w.expect(m.trailers + "\n")
	}
}

func TestForwarding_PreservesRandomMessages(t *testing.T) {
	t.Parallel()
	r := startNode(t, oneRoute)
	rapid.Check(t, func(rt *rapid.T) {
		method := rapid.SampledFrom([]string{"GET", "POST", "PUT", "DELETE", "QUERY"}).Draw(rt, "method")
		target := rapid.StringMatching(`(/([a-zA-Z0-9;=+~]{0,5}|\.|\.\.|%2[fFe]|%zz)){1,5}(\?[!-~]{0,20})?`).Draw(rt, "target")
		request := drawMessage(rt, method+" "+target+" HTTP/1.1\nHost: a\n")
		reply := drawMessage(rt, fmt.Sprintf("HTTP/1.1 %d Why not\n", rapid.SampledFrom([]int{200, 201, 302, 404, 418}).Draw(rt, "status")))
		seed := rapid.Uint64().Draw(rt, "cuts")

		client := r.send("")
		defer client.Close()
		request.sendTo(client, seed)
		origin := r.accept()
		defer origin.Close()
		client.t, origin.t = rt, rt
		request.expectOn(origin)
		closing := reply
		closing.header += "Connection: close\n"
		closing.sendTo(origin, seed)
		reply.expectOn(client)
	})
}
