package config

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/config/decode"
)

// Plugin holds the keys of a gate with type = "plugin".
type Plugin struct {
	// Wasm is the WebAssembly module file, optionally gzipped, which is reloaded when it changes; or an OCI image,
	// as "oci://REGISTRY/REPOSITORY:TAG" or "oci://REGISTRY/REPOSITORY@sha256:DIGEST".
	Wasm decode.PathOrImage `toml:"wasm"`
	// Bundled selects a built-in policy instead of a `wasm` file. "breaker" is a circuit breaker.
	Bundled string `toml:"bundled" enum:"backpressure,priority,target,deadline,breaker"`
	// SHA256 is the expected SHA-256 checksum of the `wasm` file, or the digest of the image. Any other content is rejected.
	SHA256 Digest `toml:"sha256"`
	// Gauges are the names of the gauges that the plugin can read, at most 64.
	Gauges []string `toml:"gauges"`
	// Publishes are the names of the gauges that the plugin's tick callback may set.
	Publishes []string `toml:"publishes"`
	// Config is the plugin's own configuration, whose keys the plugin defines.
	Config map[string]any `toml:"config"`
	// OnError is the verdict on a request when the plugin fails: "shed" fails closed, and "admit" fails open.
	OnError string `toml:"on_error" default:"shed" enum:"shed,admit"`

	PluginLimits

	// ConfigText is passed verbatim to an http-wasm or Proxy-Wasm plugin, instead of `config` encoded as JSON.
	ConfigText string `toml:"config_text"`
	// RootID selects one of the plugins in a Proxy-Wasm module by its root ID.
	RootID string `toml:"root_id"`
	// VMConfig is passed verbatim to a Proxy-Wasm plugin as its VM configuration.
	VMConfig string `toml:"vm_config"`
	// VMID names a Proxy-Wasm VM. Gates with the same `vm_id` have the same shared data, and any gate can resolve their shared queues.
	VMID string `toml:"vm_id"`
	// Properties are constants that a Proxy-Wasm plugin reads with `proxy_get_property`, such as Envoy's node and route metadata.
	Properties map[string]any `toml:"properties"`
	// Reroute selects the route again after the plugin changes the method, host or path. The default is "on" for Proxy-Wasm and "off" for http-wasm.
	Reroute string `toml:"reroute" enum:"on,off"`
	// Upstreams are the names of the upstreams that a Proxy-Wasm plugin may call.
	Upstreams []string `toml:"upstreams"`
	// MaxBody is the maximum size of a body that is buffered for a plugin that reads it.
	MaxBody Size `toml:"max_body" default:"1MiB" min:"1KiB" max:"1GiB"`
}

// PluginLimits holds a plugin's resource limits.
type PluginLimits struct {
	// Fuel is the CPU budget of one plugin call, at about one unit per WebAssembly instruction.
	Fuel int64 `toml:"fuel" default:"20000000" min:"1000" max:"10000000000"`
	// Memory is the maximum linear memory of one plugin instance. The default is 64MiB, and up to 1GiB for a large module.
	Memory Size `toml:"memory" min:"64KiB" max:"2GiB"`
	// Stack is the maximum call stack size of one plugin call.
	Stack Size `toml:"stack" default:"16MiB" min:"64KiB" max:"64MiB"`
	// Pool is the maximum total linear memory of the plugin instances that serve requests.
	Pool Size `toml:"pool" default:"1GiB" min:"64KiB"`
	// Shared is the maximum total size of the values that the plugin's instances share.
	Shared Size `toml:"shared" default:"16MiB" min:"1KiB"`
}

// MaxPluginGauges is the maximum number of gauges that one plugin can read.
const MaxPluginGauges = 64

func (p *Plugin) validate(s section) {
	switch {
	case s.Has("wasm") && s.Has("bundled"):
		s.Reject("bundled", "found both wasm and bundled; expected only one of them")
	case !s.Has("bundled") && p.Wasm == "":
		s.Reject("wasm", "required key is missing; expected the path of a .wasm file or an oci:// image, or bundled instead for a built-in policy")
	case s.Has("bundled") && s.Has("sha256"):
		s.Reject("sha256", "applies only to a wasm file, not to a bundled policy; remove it")
	}
	if s.Has("config") && s.Has("config_text") {
		s.Reject("config_text", "found both config and config_text; expected only one of them")
	}
	for _, name := range p.Upstreams {
		resolveReference(s, "upstreams", "upstream", name, s.cfg.Upstreams)
	}
	p.checkGauges(s)
}

func (p *Plugin) checkGauges(s section) {
	if len(p.Gauges) > MaxPluginGauges {
		s.Reject("gauges", "found %d gauges; expected at most %d", len(p.Gauges), MaxPluginGauges)
	}
	var inputs []string
	for i, name := range p.Gauges {
		s.referenceGauge("gauges", name)
		if slices.Contains(p.Gauges[:i], name) {
			s.Reject("gauges", "found %q twice; expected each gauge once", name)
		}
		if !slices.Contains(p.Publishes, name) {
			inputs = append(inputs, name)
		}
	}
	for _, name := range p.Publishes {
		if err := decode.ValidateName(name); err != nil {
			s.Reject("publishes", "found %q; %v", name, err)
		}
		s.declareGauge(name, inputs...)
	}
}

// A Digest is a SHA-256 checksum in lower-case hexadecimal.
type Digest string

// UnmarshalText parses a checksum with an optional "sha256:" prefix.
func (d *Digest) UnmarshalText(text []byte) error {
	digits := strings.TrimPrefix(strings.ToLower(string(text)), "sha256:")
	if sum, err := hex.DecodeString(digits); err != nil || len(sum) != 32 {
		return errors.New("expected 64 hexadecimal digits, as printed by sha256sum")
	}
	*d = Digest(digits)
	return nil
}
