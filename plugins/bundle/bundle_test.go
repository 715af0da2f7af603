package bundle

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"flag"
	"fmt"
	"go/scanner"
	"go/token"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rebuild the module")

// The module's bytes differ between Go versions, so its gzip header stores the digest of its sources.
func TestModule_MatchesSources(t *testing.T) {
	packed, digest := Module, Digest
	if *update {
		packed = buildModule(t)
		_, digest = unpack(t, packed)
		require.NoError(t, os.WriteFile("bundle.wasm.gz", packed, 0o644))
		require.NoError(t, os.WriteFile("bundle.sha256", []byte(digest), 0o644))
	}
	sources, code := unpack(t, packed)
	require.Equal(t, hashSources(t), sources, "the bundled policies or the SDK have changed: run `go generate ./plugins/bundle`")
	require.Equal(t, code, digest)
}

// unpack returns the digests of a packed module's sources and of its code.
func unpack(t *testing.T, packed []byte) (sources, code string) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	module, err := io.ReadAll(r)
	require.NoError(t, err)
	return r.Comment, fmt.Sprintf("%x", sha256.Sum256(module))
}

func runGoForWasm(t *testing.T, args ...string) string {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm"), t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	return string(out)
}

// hashSources ignores comments and formatting, so that editing a comment does not add a binary to the git history.
func hashSources(t *testing.T) string {
	const files = `{{if not .Standard}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	sum := sha256.New()
	for path := range strings.Lines(runGoForWasm(t, "list", "-deps", "-f", files, "..")) {
		source, err := os.ReadFile(strings.TrimSpace(path))
		require.NoError(t, err)
		var s scanner.Scanner
		s.Init(token.NewFileSet().AddFile("", -1, len(source)), source, nil, scanner.ScanComments)
		for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
			if kind != token.COMMENT || strings.HasPrefix(text, "//go:") {
				fmt.Fprintln(sum, kind, text)
			}
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func buildModule(t *testing.T) []byte {
	path := filepath.Join(t.TempDir(), "bundle.wasm")
	runGoForWasm(t, "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "..")
	code, err := os.ReadFile(path)
	require.NoError(t, err)
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	require.NoError(t, err)
	w.Comment = hashSources(t)
	_, err = w.Write(code)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.Bytes()
}
