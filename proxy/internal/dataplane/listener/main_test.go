package listener_test

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// The poller runs as long as the process.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/tidegate/tidegate/proxy/internal/platform/netpoll.(*poller).run"))
}
