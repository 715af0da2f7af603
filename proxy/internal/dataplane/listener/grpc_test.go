package listener_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"
)

// A grpcService has one method of each kind. EmptyCall waits until it is cancelled.
type grpcService struct {
	pb.UnimplementedTestServiceServer
	hasDeadlineCh chan bool // Receives when EmptyCall starts.
	cancelledCh   chan struct{}
}

func (s *grpcService) EmptyCall(ctx context.Context, _ *pb.Empty) (*pb.Empty, error) {
	_, hasDeadline := ctx.Deadline()
	s.hasDeadlineCh <- hasDeadline
	<-ctx.Done()
	s.cancelledCh <- struct{}{}
	return nil, status.FromContextError(ctx.Err()).Err()
}

func (*grpcService) UnaryCall(_ context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{Payload: request.GetPayload()}, nil
}

func (*grpcService) StreamingOutputCall(request *pb.StreamingOutputCallRequest, stream pb.TestService_StreamingOutputCallServer) error {
	for range 3 {
		if err := stream.Send(&pb.StreamingOutputCallResponse{Payload: request.GetPayload()}); err != nil {
			return err
		}
	}
	return status.Error(codes.OutOfRange, "in the trailers")
}

func (*grpcService) StreamingInputCall(stream pb.TestService_StreamingInputCallServer) error {
	for size := 0; ; {
		request, err := stream.Recv()
		if err != nil {
			return stream.SendAndClose(&pb.StreamingInputCallResponse{AggregatedPayloadSize: int32(size)})
		}
		size += len(request.GetPayload().GetBody())
	}
}

func (*grpcService) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err := errors.Join(err, stream.Send(&pb.StreamingOutputCallResponse{Payload: request.GetPayload()})); err != nil {
			return err
		}
	}
}

// startGRPC returns a grpc-go client of a grpc-go service behind the proxy. listener is "" or secured.
func startGRPC(t *testing.T, listener string) (*testNode, *grpcService, pb.TestServiceClient) {
	r, transport := newTestNode(t), insecure.NewCredentials()
	if listener != "" {
		transport = credentials.NewTLS(newTrustingConfig(r.writeCertificate("a.pem")))
	}
	service, server := &grpcService{hasDeadlineCh: make(chan bool, 1), cancelledCh: make(chan struct{}, 1)}, grpc.NewServer()
	pb.RegisterTestServiceServer(server, service)
	go server.Serve(r.origin) //nolint:errcheck // It ends with the test.
	t.Cleanup(server.Stop)
	r.start(listener + oneRoute)
	conn, err := grpc.NewClient("passthrough:///"+r.address, grpc.WithTransportCredentials(transport), grpc.WithNoProxy())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return r, service, pb.NewTestServiceClient(conn)
}

func TestGRPC_PassesEveryKindOfCall(t *testing.T) {
	t.Parallel()
	for _, listener := range []string{"", tlsSettings} {
		_, _, client := startGRPC(t, listener)
		for _, size := range []int{0, 100, 1 << 20} {
			payload := &pb.Payload{Body: make([]byte, size)}
			unary, err := client.UnaryCall(t.Context(), &pb.SimpleRequest{Payload: payload})
			require.NoError(t, err)
			assert.Len(t, unary.GetPayload().GetBody(), size)

			output, err := client.StreamingOutputCall(t.Context(), &pb.StreamingOutputCallRequest{Payload: payload})
			require.NoError(t, err)
			input, err := client.StreamingInputCall(t.Context())
			require.NoError(t, err)
			duplex, err := client.FullDuplexCall(t.Context())
			require.NoError(t, err)
			for range 3 {
				require.NoError(t, input.Send(&pb.StreamingInputCallRequest{Payload: payload}))
				require.NoError(t, duplex.Send(&pb.StreamingOutputCallRequest{Payload: payload}))
				for _, receive := range []func() (*pb.StreamingOutputCallResponse, error){output.Recv, duplex.Recv} {
					message, err := receive()
					require.NoError(t, err)
					assert.Len(t, message.GetPayload().GetBody(), size)
				}
			}
			_, err = output.Recv()
			assert.Equal(t, codes.OutOfRange, status.Code(err), "%v", err)
			total, err := input.CloseAndRecv()
			require.NoError(t, err)
			assert.EqualValues(t, 3*size, total.GetAggregatedPayloadSize())
			require.NoError(t, duplex.CloseSend())
			_, err = duplex.Recv()
			assert.ErrorIs(t, err, io.EOF)
		}
		_, err := client.UnimplementedCall(t.Context(), new(pb.Empty))
		assert.Equal(t, codes.Unimplemented, status.Code(err), "a trailers-only response: %v", err)
	}
}

func TestGRPC_PassesDeadlineAndCancellation(t *testing.T) {
	t.Parallel()
	_, service, client := startGRPC(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		assert.False(t, <-service.hasDeadlineCh)
		cancel()
	}()
	_, err := client.EmptyCall(ctx, new(pb.Empty))
	assert.Equal(t, codes.Canceled, status.Code(err), "%v", err)
	<-service.cancelledCh

	ctx, cancel = context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err = client.EmptyCall(ctx, new(pb.Empty))
	assert.Equal(t, codes.DeadlineExceeded, status.Code(err), "%v", err)
	assert.True(t, <-service.hasDeadlineCh)
	<-service.cancelledCh
}

func TestGRPC_RefusesNewCallsWhileStreamsContinue(t *testing.T) {
	t.Parallel()
	r, _, client := startGRPC(t, "")
	duplex, err := client.FullDuplexCall(t.Context())
	require.NoError(t, err)
	exchangeMessage := func() {
		require.NoError(t, duplex.Send(new(pb.StreamingOutputCallRequest)))
		_, err := duplex.Recv()
		require.NoError(t, err)
	}
	exchangeMessage()
	r.reload(closedRoute)
	_, err = client.UnaryCall(t.Context(), new(pb.SimpleRequest))
	assert.Equal(t, codes.Unavailable, status.Code(err))
	require.ErrorContains(t, err, "cannot take more work just now")
	exchangeMessage()
}
