//go:build !wasm

package plugin

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// testConfig implements the config_* host functions for a Test.
type testConfig struct {
	values        map[string]any
	children      map[string][]string
	read          map[string]bool
	errorMessages []string
}

// add stores value at key, and its nested values at dotted keys.
func (c *testConfig) add(key string, value any) {
	c.values[key] = value
	nested, ok := value.(map[string]any)
	names := slices.Sorted(maps.Keys(nested))
	if list, isList := value.([]any); isList {
		nested, ok = map[string]any{}, true
		for i, item := range list {
			names = append(names, strconv.Itoa(i))
			nested[strconv.Itoa(i)] = item
		}
	}
	if ok {
		c.children[key] = names
	}
	for name, child := range nested {
		c.add(strings.TrimPrefix(key+"."+name, "."), child)
	}
}

func (c *testConfig) listConfigErrors() []string {
	for _, key := range slices.Sorted(maps.Keys(c.values)) {
		if _, nested := c.children[key]; !nested && !c.read[key] {
			c.configReject(key, "unknown key for this plugin")
		}
	}
	return c.errorMessages
}

func (c *testConfig) configReject(key, message string) {
	c.errorMessages = append(c.errorMessages, strings.TrimSuffix("config."+key, ".")+": "+message)
}

func (c *testConfig) configRequire(key string) {
	if _, found := c.values[key]; !found {
		c.configReject(key, "required key is missing")
	}
}

func (c *testConfig) configText(key string) (string, bool) {
	value, found := c.values[key]
	c.read[key] = true
	return fmt.Sprint(value), found
}

func parseValue[T any](c *testConfig, key string, fallback T, parse func(string) (T, error)) T {
	text, found := c.configText(key)
	if !found {
		return fallback
	}
	value, err := parse(text)
	if err != nil {
		c.configReject(key, err.Error())
		return fallback
	}
	return value
}

func (c *testConfig) configNumber(key string, fallback float64) float64 {
	return parseValue(c, key, fallback, func(text string) (float64, error) { return strconv.ParseFloat(text, 64) })
}

func (c *testConfig) configDuration(key string, fallback int64) int64 {
	return int64(parseValue(c, key, time.Duration(fallback), time.ParseDuration))
}

func (c *testConfig) configBool(key string, fallback bool) bool {
	return parseValue(c, key, fallback, strconv.ParseBool)
}

func (c *testConfig) configChoice(key, words string) int32 {
	return parseValue(c, key, 0, func(text string) (int32, error) {
		index := slices.IndexFunc(strings.Split(words, ","), func(word string) bool { return strings.EqualFold(word, text) })
		if index < 0 {
			return 0, fmt.Errorf("unknown value %q (expected one of %s)", text, words)
		}
		return int32(index), nil
	})
}

func (c *testConfig) configChild(key string, index int32) (string, bool) {
	value, found := c.values[key]
	if _, nested := c.children[key]; found && !nested {
		c.add(key, []any{value})
	}
	if int(index) >= len(c.children[key]) {
		return "", false
	}
	return c.children[key][index], true
}
