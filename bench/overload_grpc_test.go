package bench

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tidegate/tidegate/internal/testkit/scenario"
)

// startGRPCServer serves every method with grpc-go, which sends no header before
// its first message. The request message is an attempt's id.
func startGRPCServer(t testing.TB, p *playback) []string {
	model := newModelServer(t, p, p.scenario)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var id wrapperspb.Int64Value
		if err := stream.RecvMsg(&id); err != nil {
			return err
		}
		select {
		case <-model.addJob(p.markForwarded(int(id.Value))).finished:
			return stream.SendMsg(&id)
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go server.Serve(listener) //nolint:errcheck // It stops with Stop.
	t.Cleanup(server.Stop)
	return []string{listener.Addr().String()}
}

// grpcConnCount keeps each connection below the usual limit of 100 concurrent streams.
const grpcConnCount = 20

// connectGRPC returns a function that sends each attempt to the first address,
// as a call of the method that its flow's path names.
func connectGRPC(t testing.TB, addresses []string) sendFunc {
	conns := make([]*grpc.ClientConn, grpcConnCount)
	for i := range conns {
		conn, err := grpc.NewClient("passthrough:///"+addresses[0], grpc.WithTransportCredentials(insecure.NewCredentials()))
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		conns[i] = conn
	}
	return func(a attempt) scenario.Outcome {
		// A context with a deadline would disclose the timeout in grpc-timeout.
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		defer time.AfterFunc(time.Until(a.deadline), cancel).Stop()
		switch err := callGRPC(ctx, conns[a.id%len(conns)], a); {
		case err == nil:
			return scenario.Completed
		case ctx.Err() != nil:
			return scenario.TimedOut
		}
		return scenario.Refused
	}
}

// callGRPC reads a server stream to its end. With one message it is the same on
// the wire as a unary call.
func callGRPC(ctx context.Context, conn *grpc.ClientConn, a attempt) error {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/bench.Shop"+a.Flow.Path)
	if err != nil {
		return err
	}
	message := wrapperspb.Int64(int64(a.id))
	_ = stream.SendMsg(message) // RecvMsg returns the stream's status.
	for err == nil {
		err = stream.RecvMsg(message)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
