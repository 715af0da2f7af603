package oci

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// moduleFile is the module's name in an archive layer.
const moduleFile = "plugin.wasm"

var (
	// archiveMediaTypes are those of the specification's "compat" variant, which container tools build.
	archiveMediaTypes = []string{ocispec.MediaTypeImageLayerGzip, "application/vnd.docker.image.rootfs.diff.tar.gzip"}
	// moduleMediaTypes are those of a layer that is a bare module: the specification's "oci" variant,
	// and the CNCF's Wasm OCI artifact layout.
	moduleMediaTypes = []string{"application/vnd.module.wasm.content.layer.v1+wasm", "application/wasm"}
)

// selectModuleLayer returns the layer that is a bare module, or else the last layer, as Istio does. layers is not empty.
func selectModuleLayer(layers []ocispec.Descriptor) ocispec.Descriptor {
	for _, layer := range layers {
		if slices.Contains(moduleMediaTypes, layer.MediaType) {
			return layer
		}
	}
	return layers[len(layers)-1]
}

// extractModule returns the uncompressed module in blob, the content of a layer of mediaType.
func extractModule(mediaType string, blob []byte) ([]byte, error) {
	if slices.Contains(moduleMediaTypes, mediaType) {
		return host.Unpack(blob)
	}
	if !slices.Contains(archiveMediaTypes, mediaType) {
		return nil, fmt.Errorf("media type is %q; expected one of %q", mediaType, slices.Concat(archiveMediaTypes, moduleMediaTypes))
	}
	uncompressed, err := gzip.NewReader(bytes.NewReader(blob))
	if err != nil {
		return nil, err
	}
	const maxArchiveSize = 2 * host.MaxModuleSize // Also bounds the files before the module.
	limited := &io.LimitedReader{R: uncompressed, N: int64(maxArchiveSize)}
	code, err := readModuleFile(tar.NewReader(limited))
	if err != nil && limited.N == 0 {
		return nil, fmt.Errorf("found no complete %s in the first %v of the archive", moduleFile, maxArchiveSize)
	}
	return code, err
}

func readModuleFile(archive *tar.Reader) ([]byte, error) {
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil, fmt.Errorf("the archive has no file named %s", moduleFile)
		case err != nil:
			return nil, err
		case header.Typeflag == tar.TypeReg && path.Base(header.Name) == moduleFile:
			return host.ReadModule(archive)
		}
	}
}

// packModule returns an archive layer that contains code, and the digest of the uncompressed archive.
// The result depends only on code, so pushing the same module again yields the same image digest.
func packModule(code []byte) (blob []byte, diffID digest.Digest, err error) {
	var compressed bytes.Buffer
	compressor, digester := gzip.NewWriter(&compressed), digest.SHA256.Digester()
	archive := tar.NewWriter(io.MultiWriter(compressor, digester.Hash()))
	headerErr := archive.WriteHeader(&tar.Header{Name: moduleFile, Mode: 0o644, Size: int64(len(code))})
	_, writeErr := archive.Write(code)
	err = errors.Join(headerErr, writeErr, archive.Close(), compressor.Close())
	return compressed.Bytes(), digester.Digest(), err
}
