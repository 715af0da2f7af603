//go:build wasip1

// Goguest is an http-wasm guest that admits every request. It measures instance
// size, for which Go is the worst case.
package main

//go:wasmexport handle_request
func handleRequest() uint64 { return 1 }

//go:wasmexport handle_response
func handleResponse(_, _ uint32) {}

func main() {}
