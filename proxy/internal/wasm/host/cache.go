package host

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tetratelabs/wazero"

	"github.com/tidegate/tidegate/proxy/internal/platform/atomicfile"
	"github.com/tidegate/tidegate/proxy/internal/wasm/fuel"
)

const (
	// minCachedSize is the module size, in bytes, below which compiling is as fast as reading the cache.
	minCachedSize = 32 << 10
	// maxCachedModules bounds the cache. The entry of a Go module takes about 15 MiB.
	maxCachedModules = 24
)

// A cache stores each module's metered code and wazero's machine code on disk. Its errors are
// ignored: it is only an optimization, and a read-only file system must not stop a node.
type cache struct{ directory string }

// A cacheEntry is the path of one module's cache directory.
type cacheEntry string

const noEntry cacheEntry = "" // Disables caching.

func (c cache) openEntry(digest string) cacheEntry {
	if c.directory == "" {
		return noEntry
	}
	directory := filepath.Join(c.directory, "plugins", fmt.Sprintf("%s-%d", digest, fuel.Version))
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return noEntry
	}
	_ = os.Chtimes(directory, time.Time{}, time.Now())
	pruneCache(filepath.Dir(directory))
	return cacheEntry(directory)
}

func pruneCache(directory string) {
	found, _ := os.ReadDir(directory)
	var entries []os.FileInfo
	for _, f := range found {
		if info, err := f.Info(); err == nil {
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range entries[min(maxCachedModules, len(entries)):] {
		cacheEntry(filepath.Join(directory, old.Name())).remove()
	}
}

// loadMetered returns the cached metered code, or calls rewrite and caches its result.
// The file starts with a checksum, because a corrupt module may still pass validation.
func (e cacheEntry) loadMetered(rewrite func() ([]byte, error)) ([]byte, error) {
	if e == noEntry {
		return rewrite()
	}
	path := filepath.Join(string(e), "metered")
	if stored, _ := os.ReadFile(path); len(stored) > crc32.Size && bytes.HasPrefix(stored, computeChecksum(stored[crc32.Size:])) {
		return stored[crc32.Size:], nil
	}
	code, err := rewrite()
	if err != nil {
		e.remove()
		return nil, err
	}
	_ = atomicfile.Write(path, append(computeChecksum(code), code...), 0o644)
	return code, nil
}

func computeChecksum(b []byte) []byte {
	return binary.LittleEndian.AppendUint32(nil, crc32.ChecksumIEEE(b))
}

func (e cacheEntry) openCompilationCache() wazero.CompilationCache {
	if e != noEntry {
		if onDisk, err := wazero.NewCompilationCacheWithDir(string(e)); err == nil {
			return onDisk
		}
	}
	return wazero.NewCompilationCache()
}

func (e cacheEntry) remove() { _ = os.RemoveAll(string(e)) }
