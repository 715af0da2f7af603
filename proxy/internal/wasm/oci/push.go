package oci

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"
)

const pushTimeout = 10 * time.Minute

// Push uploads code under the tag of reference, and returns a reference to the image's digest.
// The image has the specification's "compat" layout, which every registry accepts.
func Push(ctx context.Context, reference Reference, code []byte) (pinned Reference, err error) {
	if reference.Digest() != "" {
		return pinned, fmt.Errorf("cannot push to %v: found a digest; expected a tag", reference)
	}
	ctx, cancel := withTimeout(ctx, pushTimeout)
	defer cancel()
	err = callRepository(ctx, reference, true, func(repository *remote.Repository) error {
		root, err := pushImage(ctx, repository, code)
		pinned = reference.WithDigest(root.Digest.String())
		return err
	})
	if err != nil {
		return Reference{}, fmt.Errorf("push %v: %w", reference, err)
	}
	return pinned, nil
}

// pushImage returns the descriptor of the manifest. It does not use oras.PackManifest, which adds a timestamp.
func pushImage(ctx context.Context, repository *remote.Repository, code []byte) (root ocispec.Descriptor, err error) {
	blob, diffID, err := packModule(code)
	if err != nil {
		return root, err
	}
	layer, err := oras.PushBytes(ctx, repository, ocispec.MediaTypeImageLayerGzip, blob)
	if err != nil {
		return root, err
	}
	configText, _ := json.Marshal(ocispec.Image{ // The specification's types always encode.
		Platform: ocispec.Platform{OS: "wasip1", Architecture: "wasm"},
		RootFS:   ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{diffID}},
	})
	imageConfig, err := oras.PushBytes(ctx, repository, ocispec.MediaTypeImageConfig, configText)
	if err != nil {
		return root, err
	}
	manifestText, _ := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: imageConfig, Layers: []ocispec.Descriptor{layer},
		Annotations: map[string]string{"module.wasm.image/variant": "compat"},
	})
	return oras.TagBytes(ctx, repository, ocispec.MediaTypeImageManifest, manifestText, repository.Reference.Reference)
}
