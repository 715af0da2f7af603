// Driver keeps IN_FLIGHT asynq tasks in flight, and prints how many results were
// stored. asynq cannot push a result to a waiting client, so a task counts
// as soon as its result is written, and fetching it costs nothing.
//
//	driver ADDRESS IN_FLIGHT SECONDS PAYLOAD
//
// It is a module of its own to keep asynq out of Tidegate's dependencies.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hibiken/asynq"
)

const warmUp = time.Second

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	redis, payload := asynq.RedisClientOpt{Addr: os.Args[1]}, []byte(os.Args[4])
	inFlight, duration := must(strconv.Atoi(os.Args[2])), must(time.ParseDuration(os.Args[3]+"s"))

	var results atomic.Int64
	finished := make(chan struct{}, inFlight)
	server := asynq.NewServer(redis, asynq.Config{Concurrency: inFlight, TaskCheckInterval: time.Millisecond, LogLevel: asynq.ErrorLevel})
	err := server.Start(asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
		must(task.ResultWriter().Write(task.Payload()))
		results.Add(1)
		finished <- struct{}{}
		return nil
	}))
	client := must(asynq.NewClient(redis), err)
	for range inFlight {
		go func() {
			for {
				must(client.Enqueue(asynq.NewTask("echo", payload), asynq.Retention(time.Minute)))
				<-finished
			}
		}()
	}
	time.Sleep(warmUp)
	results.Store(0)
	time.Sleep(duration)
	fmt.Println(results.Load())
}
