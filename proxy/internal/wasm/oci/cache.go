package oci

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/platform/atomicfile"
)

// maxUnusedImages is the number of cached images that are kept besides those in use, so that
// a configuration can be reverted during a registry outage.
const maxUnusedImages = 32

// The cache is the directory "images" in config.CacheDir. It has one file for each reference, which
// is replaced atomically: a SHA-256 checksum of the rest, the image's digest, a newline and the module.

func locateCache() (string, error) {
	directory, err := config.CacheDir()
	return filepath.Join(directory, "images"), err
}

func formatEntryName(reference Reference) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(reference.String())))
}

// ReadCached returns the image that was last stored for reference, or the zero Image if it is missing or corrupt.
func ReadCached(reference Reference) Image {
	directory, err := locateCache()
	if err != nil {
		return Image{}
	}
	entry, _ := os.ReadFile(filepath.Join(directory, formatEntryName(reference)))
	if len(entry) < sha256.Size || sha256.Sum256(entry[sha256.Size:]) != [sha256.Size]byte(entry) {
		return Image{}
	}
	digest, code, _ := bytes.Cut(entry[sha256.Size:], []byte("\n"))
	return Image{string(digest), code}
}

// WriteCached stores image as the content of reference.
func WriteCached(reference Reference, image Image) error {
	directory, err := locateCache()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(directory, 0o700); err != nil { // Images may be private.
		return err
	}
	payload := slices.Concat([]byte(image.Digest+"\n"), image.Code)
	checksum := sha256.Sum256(payload)
	return atomicfile.Write(filepath.Join(directory, formatEntryName(reference)), append(checksum[:], payload...), 0o600)
}

// PruneCache marks the images of inUse as recently used, and removes all others but the maxUnusedImages
// most recently used. It ignores errors: what remains is removed by a later call.
func PruneCache(inUse []Reference) {
	directory, err := locateCache()
	if err != nil {
		return
	}
	entries, _ := os.ReadDir(directory)
	var unused []os.FileInfo
	for _, entry := range entries {
		if slices.ContainsFunc(inUse, func(r Reference) bool { return formatEntryName(r) == entry.Name() }) {
			_ = os.Chtimes(filepath.Join(directory, entry.Name()), time.Time{}, time.Now())
		} else if info, err := entry.Info(); err == nil {
			unused = append(unused, info)
		}
	}
	slices.SortFunc(unused, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range unused[min(maxUnusedImages, len(unused)):] {
		_ = os.Remove(filepath.Join(directory, info.Name()))
	}
}
