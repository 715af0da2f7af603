// Package testkit provides ports, processes, certificates and polling for tests and benchmarks.
package testkit

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
	"time"
)

// DefaultTimeout bounds a test's wait for a condition. It is long, since a passing test never reaches it.
const DefaultTimeout = 2 * time.Minute

// WaitUntil waits until isDone reports true, or fails the test.
func WaitUntil(t testing.TB, description string, isDone func() bool) {
	t.Helper()
	for deadline := time.Now().Add(DefaultTimeout); !isDone(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out after %v waiting until %s", DefaultTimeout, description)
		}
	}
}

// ReserveAddress reserves a loopback address until the test ends, for a program that
// binds it itself, perhaps more than once. The port is below the ephemeral range, and
// a UDP socket on the same port excludes other tests.
func ReserveAddress(t testing.TB) string {
	t.Helper()
	const firstPort, portCount, maxAttempts = 12000, 20000, 1000
	for range maxAttempts {
		address := "127.0.0.1:" + strconv.Itoa(firstPort+rand.IntN(portCount))
		udpLock, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = udpLock.Close() })
		if l, err := net.Listen("tcp", address); err == nil && l.Close() == nil {
			return address
		}
	}
	t.Fatalf("found no free port in %d attempts", maxAttempts)
	return ""
}

// IsListening reports whether address accepts TCP connections.
func IsListening(address string) bool {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	return err == nil && conn.Close() == nil
}
