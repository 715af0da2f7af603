package oci

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/tidegate/tidegate/internal/testkit/registrytest"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

const (
	testModule         = "\x00asm\x01\x00\x00\x00"
	dockerManifestType = "application/vnd.docker.distribution.manifest.v2+json"
	dockerLayerType    = "application/vnd.docker.image.rootfs.diff.tar.gzip"
)

func TestMain(m *testing.M) {
	_ = os.Setenv("DOCKER_CONFIG", "testdata/missing") // Keeps the user's credential helpers out of the tests.
	m.Run()
}

func mustParse(t *testing.T, text string) Reference {
	reference, err := ParseReference(text)
	require.NoError(t, err)
	return reference
}

// packArchive returns a gzipped archive of files, which alternates names and contents.
func packArchive(t *testing.T, files ...string) []byte {
	var blob bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&blob, gzip.BestSpeed)
	archive := tar.NewWriter(compressor)
	for i := 0; i < len(files); i += 2 {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: files[i], Size: int64(len(files[i+1]))}))
		_, err := archive.Write([]byte(files[i+1]))
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	require.NoError(t, compressor.Close())
	return blob.Bytes()
}

// An imageBuilder uploads images as tools other than Tidegate lay them out.
type imageBuilder struct {
	t          *testing.T
	repository *remote.Repository
}

func newImageBuilder(t *testing.T, address string) imageBuilder {
	return imageBuilder{t, &remote.Repository{Reference: mustParse(t, address+"/plugin:latest").parts, PlainHTTP: true}}
}

func (b imageBuilder) pushBlob(mediaType string, blob []byte) ocispec.Descriptor {
	descriptor, err := oras.PushBytes(b.t.Context(), b.repository, mediaType, blob)
	require.NoError(b.t, err)
	return descriptor
}

// pushManifest tags a manifest or index as "latest".
func (b imageBuilder) pushManifest(mediaType string, fields map[string]any) ocispec.Descriptor {
	fields["schemaVersion"], fields["mediaType"] = 2, mediaType
	text, err := json.Marshal(fields)
	require.NoError(b.t, err)
	descriptor, err := oras.TagBytes(b.t.Context(), b.repository, mediaType, text, "latest")
	require.NoError(b.t, err)
	return descriptor
}

func (b imageBuilder) pushImage(mediaType string, layers ...ocispec.Descriptor) ocispec.Descriptor {
	return b.pushManifest(mediaType, map[string]any{"config": b.pushBlob(ocispec.MediaTypeImageConfig, []byte("{}")), "layers": layers})
}

func (b imageBuilder) pullLatest() (Image, error) {
	return Pull(b.t.Context(), Reference{b.repository.Reference}, Image{}, false)
}

func TestParseReference_AcceptsTagsAndDigests(t *testing.T) {
	pin := "@" + digest.FromString("x").String()
	for text, expected := range map[string]string{
		"oci://r.test/team/policy:1.2": "oci://r.test/team/policy:1.2",
		"localhost/policy":             "oci://localhost/policy:latest",
		"[::1]:5000/policy:1" + pin:    "oci://[::1]:5000/policy" + pin,
	} {
		assert.Equal(t, expected, mustParse(t, text).String())
	}
	for _, text := range []string{
		"", "oci://", "policy:1", "team/policy:1", "r.test/Policy", "r.test/p@sha256:12", "https://r.test/p", "user:hunter2@r.test/p:1",
	} {
		_, err := ParseReference(text)
		require.ErrorContains(t, err, "expected oci://REGISTRY/REPOSITORY:TAG", text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestReference_AllowsPlainHTTPOnlyOnLoopback(t *testing.T) {
	for registry, expected := range map[string]bool{
		"localhost": true, "127.0.0.1:5000": true, "[::1]:5000": true, "localhost.r.test": false, "192.0.2.1:5000": false,
	} {
		assert.Equal(t, expected, mustParse(t, registry+"/p").isLoopback(), registry)
	}
}

func TestPush_IsReproducibleAndUsesDockerCredentials(t *testing.T) {
	registry := registrytest.Start(t, "correct")
	reference := mustParse(t, registry.Address+"/team/policy:1")
	_, err := Push(t.Context(), reference, []byte(testModule))
	require.ErrorContains(t, err, "check the credentials for "+registry.Address)
	t.Setenv("DOCKER_CONFIG", registry.WriteDockerConfig(t, "incorrect"))
	_, err = Pull(t.Context(), reference, Image{}, false)
	require.ErrorContains(t, err, "check the credentials")

	t.Setenv("DOCKER_CONFIG", registry.WriteDockerConfig(t, "correct"))
	pinned, err := Push(t.Context(), reference, []byte(testModule))
	require.NoError(t, err)
	repeated, err := Push(t.Context(), reference, []byte(testModule))
	require.NoError(t, err)
	assert.Equal(t, pinned, repeated)
	for _, r := range []Reference{reference, pinned} {
		image, err := Pull(t.Context(), r, Image{}, false)
		require.NoError(t, err)
		assert.Equal(t, Image{pinned.Digest(), []byte(testModule)}, image)
	}
	_, err = Push(t.Context(), pinned, []byte(testModule))
	require.ErrorContains(t, err, "found a digest; expected a tag")

	// The requirements of the specification's "compat" variant.
	text, err := os.ReadFile(registry.LocateBlob(pinned.Digest()))
	require.NoError(t, err)
	var stored ocispec.Manifest
	require.NoError(t, json.Unmarshal(text, &stored))
	require.Len(t, stored.Layers, 1)
	assert.Equal(t, "application/vnd.oci.image.layer.v1.tar+gzip", stored.Layers[0].MediaType)
	assert.Equal(t, map[string]string{"module.wasm.image/variant": "compat"}, stored.Annotations)
}

func TestPull_ReadsEveryLayout(t *testing.T) {
	b := newImageBuilder(t, registrytest.Start(t, "").Address)
	t.Setenv("DOCKER_CONFIG", "")
	t.Setenv("HOME", "") // A public image needs no credential configuration.
	archive, otherArchive := packArchive(t, "runtime-config.json", "{}", "./plugin.wasm", testModule), packArchive(t, "README", "text")
	const ociType = ocispec.MediaTypeImageManifest
	for name, push := range map[string]func() ocispec.Descriptor{
		"Docker, with several layers": func() ocispec.Descriptor {
			return b.pushImage(dockerManifestType, b.pushBlob(dockerLayerType, otherArchive), b.pushBlob(dockerLayerType, archive))
		},
		"compat": func() ocispec.Descriptor {
			return b.pushImage(ociType, b.pushBlob(ocispec.MediaTypeImageLayerGzip, archive))
		},
		"oci": func() ocispec.Descriptor {
			return b.pushImage(ociType, b.pushBlob("application/vnd.module.wasm.content.layer.v1+wasm", []byte(testModule)),
				b.pushBlob("application/vnd.module.wasm.config.v1+json", []byte("{}")))
		},
		"CNCF": func() ocispec.Descriptor {
			return b.pushImage(ociType, b.pushBlob("application/wasm", []byte(testModule)))
		},
		"index with an attestation": func() ocispec.Descriptor {
			attestation := b.pushImage(ociType, b.pushBlob("application/vnd.in-toto+json", []byte("{}")))
			attestation.Platform = &ocispec.Platform{OS: "unknown", Architecture: "unknown"}
			image := b.pushImage(ociType, b.pushBlob(ocispec.MediaTypeImageLayerGzip, archive))
			image.Platform = &ocispec.Platform{OS: "linux", Architecture: "amd64"}
			return b.pushManifest(ocispec.MediaTypeImageIndex, map[string]any{"manifests": []ocispec.Descriptor{attestation, image}})
		},
	} {
		root := push()
		image, err := b.pullLatest()
		require.NoError(t, err, name)
		assert.Equal(t, Image{root.Digest.String(), []byte(testModule)}, image, name)
	}
}

func TestPull_RejectsInvalidImages(t *testing.T) {
	b := newImageBuilder(t, registrytest.Start(t, "").Address)
	_, err := b.pullLatest()
	require.ErrorContains(t, err, "not found")
	oversized := b.pushBlob("application/wasm", []byte(testModule))
	oversized.Size = int64(host.MaxModuleSize) + 1
	for expected, layers := range map[string][]ocispec.Descriptor{
		"has no layers":                 {},
		"has no file named plugin.wasm": {b.pushBlob(dockerLayerType, packArchive(t, "other.wasm", testModule))},
		"not a WebAssembly module":      {b.pushBlob(dockerLayerType, packArchive(t, "plugin.wasm", "text"))},
		`media type is "text/plain"`:    {b.pushBlob("text/plain", []byte("text"))},
		"expected at most":              {oversized},
	} {
		b.pushImage(ocispec.MediaTypeImageManifest, layers...)
		_, err := b.pullLatest()
		require.ErrorContains(t, err, expected)
	}
}

func TestExtractModule_BoundsUncompressedSize(t *testing.T) {
	// A gzip stream may have many members, so one compressed MiB can be repeated.
	compress := func(content []byte) []byte {
		var blob bytes.Buffer
		compressor := gzip.NewWriter(&blob)
		_, _ = compressor.Write(content)
		require.NoError(t, compressor.Close())
		return blob.Bytes()
	}
	const size = 3 * int64(host.MaxModuleSize)
	zeros := bytes.Repeat(compress(make([]byte, 1<<20)), int(size>>20))
	for name, expected := range map[string]string{"plugin.wasm": "the module is larger than", "other": "no complete plugin.wasm in the first"} {
		var header bytes.Buffer
		require.NoError(t, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: name, Size: size}))
		_, err := extractModule(dockerLayerType, append(compress(header.Bytes()), zeros...))
		require.ErrorContains(t, err, expected)
	}
}

func TestPull_VerifiesDigests(t *testing.T) {
	registry := registrytest.Start(t, "")
	b := newImageBuilder(t, registry.Address)
	layer := b.pushBlob("application/wasm", []byte(testModule))
	root := b.pushImage(ocispec.MediaTypeImageManifest, layer)
	known, err := b.pullLatest()
	require.NoError(t, err)

	require.NoError(t, os.WriteFile(registry.LocateBlob(layer.Digest.String()), []byte("\x00asm\x02\x00\x00\x00"), 0o600))
	_, err = b.pullLatest()
	require.ErrorContains(t, err, "mismatched digest")
	current, err := Pull(t.Context(), Reference{b.repository.Reference}, known, true)
	require.NoError(t, err, "the layer of a known image is not downloaded")
	assert.Equal(t, known, current)

	manifestFile := registry.LocateBlob(root.Digest.String())
	text, err := os.ReadFile(manifestFile)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(manifestFile, append(text, ' '), 0o600))
	_, err = Pull(t.Context(), Reference{b.repository.Reference}.WithDigest(known.Digest), Image{}, false)
	require.ErrorContains(t, err, "manifest: mismatched digest")
}

func TestPull_TimesOutOnUnresponsiveRegistry(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer server.Close()
	reference, known := mustParse(t, strings.TrimPrefix(server.URL, "http://")+"/p"), Image{Digest: digest.FromString("x").String()}
	_, err := Pull(t.Context(), reference, known, true)
	require.ErrorContains(t, err, "no complete response from the registry within 3s")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = Pull(ctx, reference.WithDigest(known.Digest), known, true)
	require.NoError(t, err, "a known digest needs no request")
}

func TestCache_IgnoresCorruptEntriesAndKeepsImagesInUse(t *testing.T) {
	directory := t.TempDir()
	t.Setenv("TIDEGATE_CACHE", directory)
	locateEntry := func(r Reference) string { return filepath.Join(directory, "images", formatEntryName(r)) }
	image := Image{digest.FromString("x").String(), []byte(testModule + "\n")}
	var references []Reference // Oldest first.
	for i := range maxUnusedImages + 2 {
		references = append(references, mustParse(t, fmt.Sprint("r.test/p:", i)))
		require.NoError(t, WriteCached(references[i], image))
		require.NoError(t, os.Chtimes(locateEntry(references[i]), time.Time{}, time.Unix(int64(i+1), 0)))
	}
	PruneCache(references[:1])
	assert.Equal(t, image, ReadCached(references[0]))
	assert.Zero(t, ReadCached(references[1]))
	assert.Equal(t, image, ReadCached(references[2]))

	for _, size := range []int64{100, 10} {
		require.NoError(t, os.Truncate(locateEntry(references[0]), size))
		assert.Zero(t, ReadCached(references[0]))
	}
}
