//go:build integration

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// An alertmanager is the real program, with a receiver that records its notifications.
type alertmanager struct {
	*testkit.Process
	url string

	mu            sync.Mutex
	notifications []string // The sorted "PORT@RUNG" of each one's firing alerts, joined by spaces.
}

func startAlertmanager(t *testing.T) *alertmanager {
	address, directory := testkit.ReserveAddress(t), t.TempDir()
	a := &alertmanager{url: "http://" + address}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var firing []string
		for _, labels := range gjson.GetBytes(body, `alerts.#(status=="firing")#.labels`).Array() {
			_, port, _ := strings.Cut(labels.Get("node").Str, ":")
			firing = append(firing, port+"@"+labels.Get("rung").Str)
		}
		slices.Sort(firing)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.notifications = append(a.notifications, strings.Join(firing, " "))
	}))
	t.Cleanup(receiver.Close)
	configFile := filepath.Join(directory, "alertmanager.yml")
	require.NoError(t, os.WriteFile(configFile, fmt.Appendf(nil, `
route: {receiver: test, group_by: [alertname, subject], group_wait: 0s, group_interval: 200ms, repeat_interval: 4h}
receivers: [{name: test, webhook_configs: [{url: %q, send_resolved: true}]}]
`, receiver.URL), 0o600))
	a.Process = testkit.StartProcess(t, exec.Command(testkit.RequireProgram(t, "prometheus-alertmanager"),
		"--config.file="+configFile, "--storage.path="+directory, "--web.listen-address="+address, "--cluster.listen-address="))
	a.WaitUntilReady("Alertmanager listens", func() bool { return testkit.IsListening(address) })
	return a
}

func (a *alertmanager) getNotifications() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.notifications)
}

// waitForNotification waits until the latest notification has exactly the expected firing alerts.
func (a *alertmanager) waitForNotification(expected ...string) {
	slices.Sort(expected)
	a.WaitUntilReady(fmt.Sprint("Alertmanager notifies of ", expected), func() bool {
		notifications := a.getNotifications()
		return len(notifications) > 0 && notifications[len(notifications)-1] == strings.Join(expected, " ")
	})
}

func TestAlertmanager_NotifiesOfEscalationAndResolvesPerNode(t *testing.T) {
	t.Parallel()
	manager, redis := startAlertmanager(t), redistest.Start(t)
	startNode := func() (port string, setValue func(int)) {
		stats := startStatsService(t, "0")
		n := nodetest.Start(t, fmt.Sprintf(`
			cluster = { name = "test", redis = %q }
			gauge.disk = { source = "json", url = %q, path = "@this", every = "20ms" }
			alert.disk = { gauge = "disk", ladder = [80, 90, 95] }
			notifier.manager = { type = "alertmanager", url = %q, events = ["alert.raised"] }`, redis.URL(), stats.URL, manager.url))
		_, port, _ = strings.Cut(n.Address, ":")
		return port, func(value int) { stats.body.Store(fmt.Sprint(value)) }
	}
	a, setA := startNode()
	b, setB := startNode()

	setA(81)
	manager.waitForNotification(a + "@80")
	setA(99)
	manager.waitForNotification(a + "@95")
	setB(99)
	manager.waitForNotification(a+"@95", b+"@95")
	setB(0)
	manager.waitForNotification(a + "@95")
	setA(81)
	manager.waitForNotification(a + "@80")
	assert.NotContains(t, manager.getNotifications(), "", "the group resolved while node a was firing")
	setA(0)
	manager.waitForNotification()
}
