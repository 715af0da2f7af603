// Package schema embeds the configuration's JSON Schema, for editor completion and validation.
package schema

import _ "embed" // For JSON.

//go:generate go run ./generate .. schema.json ../../../../docs/reference/configuration.md

// JSON is the schema, generated from the types of package config.
//
//go:embed schema.json
var JSON []byte
