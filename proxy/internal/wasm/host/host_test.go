package host

import (
	"bytes"
	"compress/gzip"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// buildCacheableModule returns a module with a memory, a function and a custom section of 64 KiB.
func buildCacheableModule() []byte {
	const sections = "\x00asm\x01\x00\x00\x00" + "\x01\x04\x01\x60\x00\x00" + "\x03\x02\x01\x00" + "\x05\x03\x01\x00\x01" +
		"\x07\x0a\x01\x06memory\x02\x00" + "\x0a\x04\x01\x02\x00\x0b" + "\x00\x80\x80\x04\x01x"
	return append([]byte(sections), make([]byte, 64<<10-2)...)
}

func TestLoad_SucceedsWithCorruptOrUnwritableCache(t *testing.T) {
	directory := t.TempDir()
	load := func(directory string) {
		_, err := NewEngine(directory).Load(buildCacheableModule())
		require.NoError(t, err)
	}
	load(directory)
	damaged := 0
	require.NoError(t, filepath.WalkDir(directory, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		damaged++
		return os.Truncate(path, 11)
	}))
	assert.Equal(t, 2, damaged, "the metered module and its machine code")
	load(directory)
	load(os.DevNull)
}

func TestCache_DetectsCorruptEntry(t *testing.T) {
	entry := cache{t.TempDir()}.openEntry("digest")
	metered := func(rewritten string) string {
		code, err := entry.loadMetered(func() ([]byte, error) { return []byte(rewritten), nil })
		require.NoError(t, err)
		return string(code)
	}
	metered("first")
	assert.Equal(t, "first", metered("second"))

	path := filepath.Join(string(entry), "metered")
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.Replace(stored, []byte("first"), []byte("frost"), 1), 0o600))
	assert.Equal(t, "third", metered("third"))
}

func TestReadFile_DecompressesAndVerifiesDigest(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(buildCacheableModule())
	require.NoError(t, err)
	require.NoError(t, w.Close())
	path := filepath.Join(t.TempDir(), "p.wasm.gz")
	require.NoError(t, os.WriteFile(path, packed.Bytes(), 0o600))

	code, err := ReadFile(path, config.Digest(computeDigest(packed.Bytes())))
	require.NoError(t, err)
	assert.Equal(t, buildCacheableModule(), code)
	_, err = ReadFile(path, config.Digest(computeDigest(nil)))
	require.ErrorContains(t, err, "but sha256 is "+computeDigest(nil))
	_, err = Unpack(packed.Bytes()[:packed.Len()/2])
	require.ErrorContains(t, err, "unpack")
}

func TestSharedStore_RejectsWritesUntilEntriesExpire(t *testing.T) {
	values, now := newSharedStore(), monotime.Now()
	values.limit.Store(2 * (valueOverhead + 2))
	set := func(key string, ttl time.Duration) error { return values.Set([]byte(key), []byte("v"), 0, ttl, now) }
	require.NoError(t, set("a", time.Second))
	require.NoError(t, set("b", 0))
	require.ErrorIs(t, set("c", 0), ErrFull)
	require.NoError(t, set("b", 0), "replacing a value needs no more space")
	now = now.Add(time.Second)
	require.NoError(t, set("c", 0))

	_, version := values.Get([]byte("b"), nil, now)
	require.NoError(t, values.Set([]byte("b"), []byte("w"), version, 0, now))
	require.ErrorIs(t, values.Set([]byte("b"), []byte("x"), version, 0, now), ErrConflict)
}
