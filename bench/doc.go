// Package bench measures the built binary over real sockets, on loopback. Its
// benchmarks produce the results of docs/performance.md; run them on an idle
// machine with `make bench`, or one at a time:
//
//	go test ./bench -run '^$' -bench Speed/small -benchtime 1x
package bench
