// Package oci pushes and pulls WebAssembly modules as OCI images, in the layouts of the Wasm Image
// Specification that Istio and Envoy Gateway implement, and caches pulled modules on disk.
package oci

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"oras.land/oras-go/v2/registry"

	"github.com/tidegate/tidegate/proxy/internal/config/decode"
	"github.com/tidegate/tidegate/proxy/internal/platform/redact"
)

// A Reference names an image by its registry, its repository, and either a tag or a digest.
type Reference struct{ parts registry.Reference }

// ParseReference parses "[oci://]REGISTRY/REPOSITORY[:TAG][@DIGEST]". A digest overrides a tag, and the default
// tag is "latest". There is no default registry, so that a mistyped host cannot select an image on Docker Hub.
func ParseReference(text string) (Reference, error) {
	parts, err := registry.ParseReference(strings.TrimPrefix(text, decode.ImageScheme))
	hasHost := strings.ContainsAny(parts.Registry, ".:") || parts.Registry == "localhost"
	if err != nil || !hasHost {
		shown := redact.MaskText(decode.ImageScheme + strings.TrimPrefix(text, decode.ImageScheme))
		return Reference{}, fmt.Errorf("found %q; expected oci://REGISTRY/REPOSITORY:TAG or oci://REGISTRY/REPOSITORY@sha256:DIGEST, "+
			"with the registry's host name, a lower-case repository and no credentials", shown)
	}
	parts.Reference = parts.ReferenceOrDefault()
	return Reference{parts}, nil
}

func (r Reference) String() string { return decode.ImageScheme + r.parts.String() }

// Digest returns the digest that r is pinned to, such as "sha256:…", or "" if r has a tag.
func (r Reference) Digest() string {
	if r.parts.ValidateReferenceAsDigest() != nil {
		return ""
	}
	return r.parts.Reference
}

// WithDigest returns a reference to the image with digest in the repository of r.
func (r Reference) WithDigest(digest string) Reference {
	r.parts.Reference = digest
	return r
}

func (r Reference) isLoopback() bool {
	hostname := (&url.URL{Host: r.parts.Registry}).Hostname()
	address, _ := netip.ParseAddr(hostname)
	return hostname == "localhost" || address.IsLoopback()
}
