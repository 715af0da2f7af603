package e2e

import (
	"context"
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/orca"
	"google.golang.org/grpc/status"

	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

// An orcaService reports the service name of each request as its CPU utilization.
// Above 1 it also fails the call, which makes a trailers-only response.
type orcaService struct {
	grpc_health_v1.UnimplementedHealthServer
}

func (orcaService) Check(ctx context.Context, request *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	utilization, err := strconv.ParseFloat(request.Service, 64)
	if err != nil {
		return nil, err
	}
	recorder := orca.CallMetricsRecorderFromContext(ctx)
	recorder.SetCPUUtilization(utilization)
	recorder.SetNamedMetric("backlog", 100*utilization)
	if utilization > 1 {
		return nil, status.Error(codes.NotFound, "utilization is above 1")
	}
	return new(grpc_health_v1.HealthCheckResponse), nil
}

func TestHeaderGauge_ReadsORCATrailerOfGRPCGo(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(orca.CallMetricsServerOption(nil))
	grpc_health_v1.RegisterHealthServer(server, orcaService{})
	go server.Serve(listener) //nolint:errcheck // It stops with Stop.
	defer server.Stop()
	n := nodetest.Start(t, `
		gauge.cpu = { source = "header", upstream = "shop", metric = "cpu_utilization" }
		gauge.backlog = { source = "header", upstream = "shop", metric = "named_metrics.backlog", header = "endpoint-load-metrics-bin" }
		`+formatUpstreamConfig(listener.Addr().String()))
	conn, err := grpc.NewClient(n.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()

	for _, c := range []struct {
		utilization  float64
		expectedCode codes.Code
	}{{0.75, codes.OK}, {0, codes.OK}, {1.5, codes.NotFound}} {
		var trailers metadata.MD
		request := &grpc_health_v1.HealthCheckRequest{Service: strconv.FormatFloat(c.utilization, 'f', -1, 64)}
		_, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), request, grpc.Trailer(&trailers))
		require.Equal(t, c.expectedCode, status.Code(err))
		assert.NotContains(t, trailers, "endpoint-load-metrics-bin")
		waitForGaugeValue(t, n, "cpu", c.utilization)
		waitForGaugeValue(t, n, "backlog", 100*c.utilization)
	}
}
