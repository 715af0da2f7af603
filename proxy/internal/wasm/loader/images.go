package loader

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
	"github.com/tidegate/tidegate/proxy/internal/wasm/oci"
)

// Images holds the OCI images that one configuration names. They are obtained before the
// configuration is built, because building dials nothing.
type Images map[oci.Reference]*image

type image struct {
	oci.Image              // Code is nil after Commit, when module holds the compiled form.
	module    *host.Module // Nil until a Loader has compiled Code.
	isCached  bool         // Set if the cache has this version.
	err       error        // Why there is no image.
}

// parseImageReference returns the image that cfg names. As in Istio, sha256 is the digest of the image.
func parseImageReference(cfg config.Plugin) (oci.Reference, error) {
	reference, err := oci.ParseReference(string(cfg.Wasm))
	if err != nil || cfg.SHA256 == "" {
		return reference, err
	}
	digest := "sha256:" + string(cfg.SHA256)
	if reference.Digest() != "" && reference.Digest() != digest {
		return reference, fmt.Errorf("the reference has the digest %s, but sha256 is %s", reference.Digest(), cfg.SHA256)
	}
	return reference.WithDigest(digest), nil
}

// ReadCachedImages returns the images of cfg as they are in the cache. It dials nothing.
func ReadCachedImages(cfg *config.Config) Images {
	images := Images{}
	for _, gate := range cfg.Gates {
		if !gate.Wasm.IsImage() {
			continue
		}
		reference, err := parseImageReference(gate.Plugin)
		if err != nil || images[reference] != nil {
			continue // LoadSpec reports an invalid reference at its key.
		}
		cached := &image{Image: oci.ReadCached(reference)}
		cached.isCached = cached.Digest != ""
		if !cached.isCached {
			cached.err = fmt.Errorf("%v is not in the cache; `tidegate validate --pull` downloads it", reference)
		}
		images[reference] = cached
	}
	return images
}

// Pull updates the images from their registries, concurrently. If a pull fails, the version in running, the
// images of the active configuration, is used instead, or else the cached version.
func (images Images) Pull(ctx context.Context, running Images, log *slog.Logger) {
	var pulls sync.WaitGroup
	for reference, entry := range images {
		pulls.Go(func() {
			pulled, err := oci.Pull(ctx, reference, entry.Image, entry.isCached || running[reference] != nil)
			switch {
			case err == nil:
				*entry = image{Image: pulled, isCached: pulled.Digest == entry.Digest}
				return
			case running[reference] != nil && running[reference].Digest != entry.Digest:
				*entry = *running[reference] // The cache is read-only, or was cleared.
			case !entry.isCached:
				entry.err = err
				return
			}
			log.Warn("cannot pull a plugin image; using the version pulled earlier", "digest", entry.Digest, "error", err)
		})
	}
	pulls.Wait()
}

// RevertToCached returns a copy of images, not yet compiled, with the cached version of each image that has one.
// It returns nil if that changes no image. It must not be called after Commit.
func (images Images) RevertToCached() Images {
	reverted, hasChanged := Images{}, false
	for reference, entry := range images {
		if cached := oci.ReadCached(reference); cached.Digest != "" {
			reverted[reference] = &image{Image: cached, isCached: true}
			hasChanged = hasChanged || cached.Digest != entry.Digest
		} else {
			reverted[reference] = &image{Image: entry.Image, err: entry.err}
		}
	}
	if !hasChanged {
		return nil
	}
	return reverted
}

// Commit writes the images to the cache and releases their code. Call it only once the configuration
// has been accepted, so that an image that does not load never replaces a working one in the cache.
func (images Images) Commit(log *slog.Logger) {
	for reference, entry := range images {
		if !entry.isCached && entry.Code != nil {
			if err := oci.WriteCached(reference, entry.Image); err != nil {
				log.Warn("cannot cache a plugin image, so a restart needs the registry; set TIDEGATE_CACHE to a writable directory",
					"image", reference.String(), "error", err)
			}
		}
		entry.Code = nil
	}
	if len(images) > 0 {
		oci.PruneCache(slices.Collect(maps.Keys(images)))
	}
}

func (l *Loader) loadImage(cfg config.Plugin) moduleFile {
	reference, err := parseImageReference(cfg)
	if err != nil {
		return moduleFile{err: err}
	}
	entry := l.Images[reference]
	if entry.module == nil && entry.err == nil {
		entry.module, entry.err = l.GetEngine().Load(entry.Code)
	}
	return moduleFile{entry.module, entry.Code, entry.err}
}
