package decode

import (
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSettings_KeepsSecretsOutOfErrors(t *testing.T) {
	for _, test := range []struct {
		table    string
		read     func(*Settings)
		expected string
	}{
		{"password = 123", func(s *Settings) { s.Read("password", new(bool)) },
			"config.password: found a secret value; expected true or false"},
		{"limit = 1234", func(s *Settings) { s.Read("limit", new(bool)) }, "config.limit: found 1234; expected true or false"},
		{"tokens = ['hunter2']", func(s *Settings) { s.Reject("tokens.0", `"hunter2" is too short`) },
			`config.tokens.0: "******" is too short`},
		{"url = 'redis://u:hunter2@db'", func(s *Settings) { s.Reject("url", "cannot use redis://u:hunter2@db") },
			"config.url: cannot use redis://u:******@db"},
		{"[api_keys]\n'hunter2.a' = 'gold'", func(s *Settings) {
			key := "api_keys." + s.ListChildren("api_keys")[0]
			s.Read(key, new(string))
			s.Reject(key, `hunter2.a has the unknown tier "gold"`)
		}, `config.api_keys.******: ****** has the unknown tier "gold"`},
		{"[keys.hunter2]", func(s *Settings) { s.Require("keys." + s.ListChildren("keys")[0] + ".tier") },
			"config.keys.******.tier: required key is missing"},
		{"[keys]\nhunter2 = 1", func(*Settings) {}, "config.keys.******: unknown key for this plugin"},
		{"other = 1\n[keys]\nhunter2 = 1", func(s *Settings) { s.Read("keys."+s.ListChildren("keys")[0], new(float64)) },
			"config.other: unknown key for this plugin (expected one of keys, keys.******)"},
		{"[keys.hunter2]\n'' = 1\nx = 1", func(*Settings) {}, "config.keys.******.x: unknown key for this plugin"},
		{"[token_bucket]\nrate = 'x'", func(s *Settings) { s.Read("token_bucket.rate", new(float64)) },
			"config.token_bucket.rate: found a string; expected a number"},
	} {
		var table map[string]any
		_, err := toml.Decode(test.table, &table)
		require.NoError(t, err)
		settings := NewSettings(table)
		test.read(settings)
		assert.EqualError(t, settings.Err(), ": "+test.expected)
	}
}

func TestSettings_ReportsLineOfSecretMember(t *testing.T) {
	settings := NewSettings(map[string]any{"keys": map[string]any{"first": 1, "second": 2}})
	for _, name := range settings.ListChildren("keys") {
		settings.Read("keys."+name, new(float64))
	}
	settings.Reject("keys.second", "is invalid")
	var errs Errors
	require.ErrorAs(t, settings.Err(), &errs)
	located := Errors{errs[0].NestUnder("gate.p")}.Locate("proxy.toml", FindKeyLines("[gate.p.config.keys]\nfirst = 1\nsecond = 2"))
	assert.EqualError(t, located, "proxy.toml:3: gate.p.config.keys.******: is invalid")
}
