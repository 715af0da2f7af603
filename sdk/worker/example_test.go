package worker_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/tidegate/tidegate/sdk/worker"
)

// This worker processes the jobs of [queue.uppercase] until it receives SIGINT or
// SIGTERM, and then waits for the running jobs.
func ExampleRun() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	options := worker.Options{Redis: "redis://127.0.0.1:6379", Cluster: "shop", Queue: "uppercase", Concurrency: 4}
	err := worker.Run(ctx, options, func(_ context.Context, job *worker.Job) (worker.Response, error) {
		return worker.Response{Body: bytes.ToUpper(job.Body)}, nil
	})
	if err != nil {
		log.Print(err)
	}
}

// An existing http.Handler can process jobs. Pass the result of HTTP to Run, or call
// it directly in a test, as here.
func ExampleHTTP() {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /reports/{name}", func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, "report %s, attempt %s", r.PathValue("name"), r.Header.Get("Tidegate-Attempt"))
	})
	handler := worker.HTTP(mux)

	job := &worker.Job{ID: "1", Attempt: 2, Method: http.MethodPost, Target: "/reports/sales", Header: http.Header{}}
	response, err := handler(context.Background(), job)
	fmt.Println(response.Status, string(response.Body), err)
	// Output: 201 report sales, attempt 2 <nil>
}

// A Handler returns an error for a failure that a retry may fix, and a response with a
// 4xx status for a job that can never succeed.
func ExampleHandler() {
	sendMail := func(context.Context, []byte) error { return os.ErrDeadlineExceeded }

	var handler worker.Handler = func(ctx context.Context, job *worker.Job) (worker.Response, error) {
		if len(job.Body) == 0 {
			return worker.Response{Status: http.StatusBadRequest}, nil
		}
		if err := sendMail(ctx, job.Body); err != nil {
			return worker.Response{}, fmt.Errorf("send mail: %w", err)
		}
		return worker.Response{Status: http.StatusNoContent}, nil
	}

	response, _ := handler(context.Background(), &worker.Job{})
	fmt.Println("final:", response.Status)
	_, err := handler(context.Background(), &worker.Job{Body: []byte("Hello")})
	fmt.Println("retried:", err)
	// Output:
	// final: 400
	// retried: send mail: i/o timeout
}
