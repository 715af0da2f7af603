package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

const (
	// pullTimeout bounds a whole pull. It is shorter than the timeout of `tidegate reload`.
	pullTimeout = 45 * time.Second
	// resolveTimeout bounds the request for a tag's manifest if the caller has an image to fall back on.
	resolveTimeout = 3 * time.Second
)

// An Image is a module and the digest that identifies its image in a registry.
type Image struct {
	Digest string // Of the manifest, or of the index of a multi-platform image; "sha256:…".
	Code   []byte // The uncompressed module.
}

// Pull downloads the image that reference names, and verifies every manifest and layer against its digest.
// known is an image that the caller has from an earlier pull of reference, or the zero Image. Pull returns it
// without a download if it is current. If hasFallback is set, Pull does not retry, and times out sooner.
func Pull(ctx context.Context, reference Reference, known Image, hasFallback bool) (Image, error) {
	if known.Digest != "" && known.Digest == reference.Digest() {
		return known, nil
	}
	ctx, cancel := withTimeout(ctx, pullTimeout)
	defer cancel()
	image := known
	err := callRepository(ctx, reference, !hasFallback, func(repository *remote.Repository) error {
		root, manifest, err := fetchRootManifest(ctx, repository, hasFallback)
		if err != nil || root.Digest.String() == known.Digest {
			return err
		}
		image.Digest = root.Digest.String()
		image.Code, err = fetchModule(ctx, repository, manifest)
		return err
	})
	if err != nil {
		return Image{}, fmt.Errorf("pull %v: %w", reference, err)
	}
	return image, nil
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no complete response from the registry within %v", timeout))
}

// A manifest has the fields of an image manifest and of an index. OCI and Docker use the same names.
type manifest struct {
	Layers    []ocispec.Descriptor `json:"layers"`
	Manifests []ocispec.Descriptor `json:"manifests"`
}

// fetchRootManifest fetches the manifest or index that the repository's reference names.
func fetchRootManifest(ctx context.Context, repository *remote.Repository, hasFallback bool) (ocispec.Descriptor, manifest, error) {
	if hasFallback {
		var cancel context.CancelFunc
		ctx, cancel = withTimeout(ctx, resolveTimeout)
		defer cancel()
	}
	return fetchManifest(ctx, repository, repository.Reference.Reference)
}

// fetchManifest fetches a manifest or index of up to 4 MiB, the default limit of oras.FetchBytes.
func fetchManifest(ctx context.Context, repository *remote.Repository, tagOrDigest string) (ocispec.Descriptor, manifest, error) {
	var parsed manifest
	descriptor, text, err := oras.FetchBytes(ctx, repository, tagOrDigest, oras.DefaultFetchBytesOptions)
	if err == nil {
		err = json.Unmarshal(text, &parsed)
	}
	if err != nil {
		return descriptor, parsed, fmt.Errorf("manifest: %w", err)
	}
	return descriptor, parsed, nil
}

func fetchModule(ctx context.Context, repository *remote.Repository, root manifest) ([]byte, error) {
	layers := root.Layers
	// A module runs on any platform. Docker gives its attestation manifests the platform unknown/unknown.
	isImage := func(d ocispec.Descriptor) bool { return d.Platform == nil || d.Platform.OS != "unknown" }
	if index := slices.IndexFunc(root.Manifests, isImage); index >= 0 {
		_, child, err := fetchManifest(ctx, repository, root.Manifests[index].Digest.String())
		if err != nil {
			return nil, err
		}
		layers = child.Layers
	}
	if len(layers) == 0 {
		return nil, errors.New("the image has no layers; expected one with a WebAssembly module")
	}
	layer := selectModuleLayer(layers)
	if size := config.Size(layer.Size); size > host.MaxModuleSize {
		return nil, fmt.Errorf("layer %s is %v; expected at most %v", layer.Digest, size, host.MaxModuleSize)
	}
	blob, err := content.FetchAll(ctx, repository.Blobs(), layer)
	if err == nil {
		blob, err = extractModule(layer.MediaType, blob)
	}
	if err != nil {
		return nil, fmt.Errorf("layer %s: %w", layer.Digest, err)
	}
	return blob, nil
}
