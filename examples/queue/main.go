// Command queue is a CPU-bound worker that counts the primes in a range. Any number can run concurrently.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"math/big"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"github.com/tidegate/tidegate/sdk/worker"
)

const maxRangeSize = 10_000_000

func countPrimes(w http.ResponseWriter, r *http.Request) {
	from, fromErr := strconv.ParseUint(cmp.Or(r.FormValue("from"), "0"), 10, 63)
	to, toErr := strconv.ParseUint(r.FormValue("to"), 10, 63)
	if fromErr != nil || toErr != nil || to < from || to-from > maxRangeSize {
		http.Error(w, "Expected ?from=N&to=M with 0 <= M-N <= 10000000.", http.StatusBadRequest)
		return
	}
	count := 0
	for n := from; n < to; n++ {
		if new(big.Int).SetUint64(n).ProbablyPrime(0) { // Exact below 2^64.
			count++
		}
	}
	fmt.Fprintln(w, count)
}

func runWorker(ctx context.Context, redisURL string) error {
	opts := worker.Options{Redis: redisURL, Cluster: "example", Queue: "calc", Concurrency: runtime.GOMAXPROCS(0)}
	return worker.Run(ctx, opts, worker.HTTP(http.HandlerFunc(countPrimes)))
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := runWorker(ctx, cmp.Or(os.Getenv("REDIS_URL"), "redis://127.0.0.1:6379"))
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
