package host

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/BurntSushi/toml"

	"github.com/tidegate/tidegate/proxy/internal/config"
)

// computeSettingsDigest returns the SHA-256 sum of a gate's plugin settings. Archives
// store it, so it must be stable across releases: it hashes values by their sorted TOML
// keys, and a key that is added here must be omitted while it has its default value.
func computeSettingsDigest(p config.Plugin) string {
	settings := map[string]any{
		"wasm": string(p.Wasm), "bundled": p.Bundled, "sha256": string(p.SHA256), "root_id": p.RootID,
		"gauges": p.Gauges, "publishes": p.Publishes, "upstreams": p.Upstreams,
		"config": p.Config, "config_text": p.ConfigText, "on_error": p.OnError, "max_body": int64(p.MaxBody),
		"fuel": p.Fuel, "memory": int64(cmp.Or(p.Memory, minDefaultMemory)), "pool": int64(p.Pool), "shared": int64(p.Shared),
		"properties": p.Properties, // The encoder omits a nil map.
	}
	for key, value := range map[string]string{"vm_config": p.VMConfig, "vm_id": p.VMID, "reroute": p.Reroute} {
		if value != "" {
			settings[key] = value
		}
	}
	const defaultStack = 16 << 20
	if p.Stack != defaultStack {
		settings["stack"] = int64(p.Stack)
	}
	hash := sha256.New()
	_ = toml.NewEncoder(hash).Encode(settings) // Values that were decoded from TOML always encode.
	return fmt.Sprintf("%x", hash.Sum(nil))
}
