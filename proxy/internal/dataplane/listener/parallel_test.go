package listener_test

import (
	"bytes"
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
)

// BenchmarkParallel sends requests through a whole node from many goroutines. It
// exists for profiling: with -mutexprofile and -cpu it shows which locks are
// contended.
func BenchmarkParallel(b *testing.B) {
	const headers = " HTTP/1.1\nHost: shop.test\nUser-Agent: bench\nAccept: */*\nCookie: session=0123456789abcdef\n"
	const configuration = `
[gauge.backlog]
source = "push"
[gate]
busy = { type = "watermark", gauge = "backlog", high = 2, low = 1 }
policy = { type = "plugin", bundled = "backpressure", gauges = ["backlog"], config = { high = 2, low = 1 } }
shut = { type = "watermark", gauge = "backlog", high = 2, low = 1, mode = "closed" }
[[route]]
upstream = "origin"
gates = ["busy", "policy"]
[[route]]
path = "/shut"
upstream = "origin"
gates = ["policy", "shut"]`

	for _, c := range []struct{ name, request, status string }{
		{"admitted", "GET /api/items?page=2" + headers + "\n", "200"},
		{"upload", withBody("POST /api/items"+headers, "hello"), "200"},
		{"shed", "GET /shut" + headers + "\n", "503"},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := startNode(b, configuration)
			go respondToEachRead(r)
			request, status := []byte(lineEndReplacer.Replace(c.request)), []byte("HTTP/1.1 "+c.status)
			b.SetParallelism(4)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) { assert.NoError(b, sendSequentially(pb, r.address, request, status)) })
		})
	}
}

// sendSequentially relies on each response arriving in one write.
func sendSequentially(pb *testing.PB, address string, request, status []byte) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	for buf := make([]byte, 4096); err == nil && pb.Next(); {
		_, _ = conn.Write(request) // If it fails, so does the read.
		if _, err = conn.Read(buf); err == nil && !bytes.HasPrefix(buf, status) {
			err = fmt.Errorf("unexpected response: %.100s", buf)
		}
	}
	return err
}

// respondToEachRead is a service that allocates nothing for a request. It relies on
// each arriving in one write.
func respondToEachRead(r *testNode) {
	response := []byte(lineEndReplacer.Replace(okResponse))
	for conn, err := r.origin.Accept(); err == nil; conn, err = r.origin.Accept() {
		go func(conn net.Conn) {
			defer conn.Close()
			for buf, err := make([]byte, 4096), error(nil); err == nil; {
				if _, err = conn.Read(buf); err == nil {
					_, err = conn.Write(response)
				}
			}
		}(conn)
	}
}
