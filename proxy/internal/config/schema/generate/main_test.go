package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
	embedded "github.com/tidegate/tidegate/proxy/internal/config/schema"
)

func TestGeneratedFiles_AreUpToDate(t *testing.T) {
	docs, err := readFieldDocs("../..")
	require.NoError(t, err)
	schemaJSON, err := docs.renderSchema()
	require.NoError(t, err)
	assert.True(t, bytes.Equal(schemaJSON, embedded.JSON), "schema.json is out of date; run `make generate`")
	page, err := os.ReadFile("../../../../../docs/reference/configuration.md")
	require.NoError(t, err)
	assert.True(t, bytes.Equal(docs.renderReference(), page), "configuration.md is out of date; run `make generate`")
}

func TestReference_DescribesEveryKey(t *testing.T) {
	docs, err := readFieldDocs("../..")
	require.NoError(t, err)
	page := string(docs.renderReference())
	var checkKeys func(table reflect.Type, path string)
	checkKeys = func(table reflect.Type, path string) {
		for _, k := range docs.listKeys(table, "") {
			assert.Regexp(t, `^\S.+\.$`, k.description, "%s.%s needs a doc comment", path, k.name)
			if subtable, subpath, header := findSubtable(k, path); subtable != nil {
				assert.Contains(t, page, "\n## `"+header+"`\n")
				checkKeys(subtable, subpath)
			}
		}
	}
	checkKeys(reflect.TypeFor[config.Config](), "")
	assert.Contains(t, page, "| `heartbeat` | duration | `\"1s\"` | The interval between this node's heartbeats. Minimum: 100ms. Maximum: 1m. |")
}

func TestSchema_AcceptsExamplesAndRejectsUnknownKey(t *testing.T) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(embedded.JSON))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("schema.json", document))
	schema, err := compiler.Compile("schema.json")
	require.NoError(t, err)
	validate := func(text string) error {
		var values map[string]any
		require.NoError(t, toml.Unmarshal([]byte(text), &values))
		encoded, err := json.Marshal(values)
		require.NoError(t, err)
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
		require.NoError(t, err)
		return schema.Validate(instance)
	}

	examples, _ := filepath.Glob("../../../../../examples/*/proxy.toml")
	require.NotEmpty(t, examples)
	for _, file := range examples {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.NoError(t, validate(string(text)), file)
	}
	assert.ErrorContains(t, validate("gate.busy = { type = 'watermark', hihg = 1 }"), "hihg")
}
