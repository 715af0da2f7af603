package heartbeat_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate/sdk/heartbeat"
)

// A Sender can be any function. This one prints each payload and then stops the instance.
func ExampleRun() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	printPayload := func(_ context.Context, payload []byte) error {
		fmt.Println(string(payload))
		stop()
		return nil
	}
	err := heartbeat.Run(ctx, printPayload, heartbeat.Instance{
		Application: "shop", Host: "10.0.0.7", Port: 9000,
		Figures: func() map[string]float64 { return map[string]float64{"backlog": 12} },
	})
	if err != nil {
		log.Print(err)
	}
	// Output:
	// {"application":"shop","host":"10.0.0.7","port":9000,"every":"5s","figures":{"backlog":12}}
	// {"application":"shop","host":"10.0.0.7","port":9000,"every":"5s","goodbye":true}
}

// The instance is listed until the process receives SIGINT or SIGTERM.
func ExampleToNode() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	send := heartbeat.ToNode("http://127.0.0.1:9901", os.Getenv("SERVICE_TOKEN"))
	err := heartbeat.Run(ctx, send, heartbeat.Instance{
		Application: "shop", Host: "10.0.0.7", Port: 9000, Version: "1.4.2",
		Figures: func() map[string]float64 { return map[string]float64{"goroutines": float64(runtime.NumGoroutine())} },
	})
	if err != nil {
		log.Print(err)
	}
}

// A background worker has no address, and needs access only to the cluster's Redis.
func ExampleToRedis() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	defer client.Close()
	if err := heartbeat.Run(ctx, heartbeat.ToRedis(client, "production"), heartbeat.Instance{Application: "mailer"}); err != nil {
		log.Print(err)
	}
}
