// Package bundle embeds the compiled bundled policies, so that using them requires no toolchain.
package bundle

import _ "embed" // For Module and Digest.

//go:generate go test -run TestModule_MatchesSources -update

// Module is the gzipped WebAssembly module built from the parent directory.
//
//go:embed bundle.wasm.gz
var Module []byte

// Digest is the hexadecimal SHA-256 digest of the uncompressed module. It lets
// a node find the compiled module in its cache without reading Module.
//
//go:embed bundle.sha256
var Digest string
