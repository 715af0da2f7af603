package heartbeat

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate/internal/redisconn"
)

// ToNode returns a Sender that posts to the admin listener of any node, with its service token.
func ToNode(adminURL, token string) Sender {
	heartbeatURL := strings.TrimRight(strings.TrimSpace(adminURL), "/") + "/api/v1/heartbeats"
	if !strings.Contains(heartbeatURL, "://") { // Accepts the host:port form of [admin] address.
		heartbeatURL = "http://" + heartbeatURL
	}
	return func(ctx context.Context, payload []byte) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, heartbeatURL, bytes.NewReader(payload))
		if err != nil {
			return fmt.Errorf("%w: %w", ErrRefused, err)
		}
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(io.LimitReader(response.Body, 1024))
		switch status := response.StatusCode; {
		case status == http.StatusBadRequest || status == http.StatusUnauthorized:
			return fmt.Errorf("%w: %s", ErrRefused, bytes.TrimSpace(body))
		case status >= http.StatusMultipleChoices:
			return fmt.Errorf("the node returned %s: %s", response.Status, bytes.TrimSpace(body))
		}
		return err
	}
}

// ToRedis returns a Sender that writes directly to the Redis of the named cluster.
func ToRedis(client redis.Cmdable, cluster string) Sender {
	const maxStreamLength = 100_000 // Reached only while no node is running.
	return func(ctx context.Context, payload []byte) error {
		return client.XAdd(ctx, &redis.XAddArgs{
			Stream: redisconn.Keys(cluster).HeartbeatStream(), MaxLen: maxStreamLength, Approx: true, Values: []any{"json", payload},
		}).Err()
	}
}
