// Package sdk holds Tidegate's public API, in its sub-packages.
package sdk

import "embed"

// Source holds the plugin SDKs' source files, which `tidegate plugin new` copies into a project.
//
//go:embed plugin/*.go rust/Cargo.toml rust/src c/tidegate.h assemblyscript/*.ts assemblyscript/*.json
var Source embed.FS
