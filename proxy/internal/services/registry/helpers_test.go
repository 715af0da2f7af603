package registry

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/cluster/membership"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
	"github.com/tidegate/tidegate/proxy/internal/platform/taskgroup"
)

// newTestRegistry returns a registry that is not running, and therefore dials nothing.
func newTestRegistry(t testing.TB, clusterStore store.Store, node, registryTOML string) *Registry {
	cfg, err := config.Parse("test.toml", "[registry]\n"+registryTOML)
	require.NoError(t, err)
	r := New(clusterStore, node, event.NewJournal(node))
	r.Configure(cfg.Registry)
	return r
}

// runInBackground runs tasks until the test ends or stop is called.
func runInBackground(t testing.TB, tasks ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { taskgroup.RunAll(ctx, tasks...) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// A fakeService handles polls without a network. It returns false to fail the request.
type fakeService func(*http.Request) (responds bool)

func (s fakeService) RoundTrip(request *http.Request) (*http.Response, error) {
	if !s(request) {
		return nil, http.ErrServerClosed
	}
	return httptest.NewRecorder().Result(), nil
}

// startNode runs a registry that reports every second and polls service.
func startNode(t testing.TB, clusterStore store.Store, node string, service fakeService) (r *Registry, stop func()) {
	r = newTestRegistry(t, clusterStore, node, "")
	r.Client().Transport = service
	report := membership.Report{StartedAt: time.Now(), Interval: membership.Interval(time.Second)}
	return r, runInBackground(t, r.Run, func(ctx context.Context) {
		periodic.RunImmediately(ctx, time.Second, func() { r.Membership().PublishReport(report, time.UTC) })
	})
}

func mustRegister(t testing.TB, r *Registry, healthURL string) string {
	id, err := r.Register(Registration{Name: "shop", HealthURL: healthURL})
	require.NoError(t, err)
	return id
}

func mustRecordHeartbeat(t require.TestingT, r *Registry, b Heartbeat) string {
	id, err := r.RecordHeartbeat(b)
	require.NoError(t, err)
	return id
}

// getStatus returns "" for an instance that is not listed.
func getStatus(r *Registry, id string) Status {
	i, _ := r.GetInstance(id)
	return i.Status
}

func getEventMessages(r *Registry, kind string) (found []string) {
	for _, e := range r.journal.Events() {
		if string(e.Kind) == kind {
			found = append(found, e.Message)
		}
	}
	return found
}
