package redisconn

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse_RejectsInvalidURLWithoutRevealingPassword(t *testing.T) {
	for text, expectedError := range map[string]string{
		"":                                          "expected a URL such as",
		"redis://:hunter2@":                         "expected a URL such as",
		"redis://:hunter2/x@host":                   "percent-encoded",
		"redis://u:1#hunter2@host":                  "percent-encoded",
		"redis://:hunter2%@host":                    "percent-encoded",
		"redis://host?password=hunter2%":            "percent-encode",
		"http://:hunter2@host":                      `unknown scheme "http"`,
		"redis+ring://:hunter2@host":                `unknown topology "ring"`,
		"redis+sentinel://host?password=hunter2":    "master_name",
		"redis://:hunter2@host/first":               "database number",
		"redis://host?pasword=hunter2":              "pasword",
		"redis://:hunter2@host?ca=ca.pem":           "expected the scheme rediss",
		"rediss://:hunter2@host?ca=absent.pem":      "absent.pem",
		"rediss://:hunter2@host?ca=url_test.go":     "holds no PEM certificate",
		"rediss://:hunter2@host?cert=absent.pem":    "cert and key",
		"redis+cluster://:hunter2@host?addr=noport": "addr",
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, expectedError, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestURL_SelectsClientTypeAndRedactsPassword(t *testing.T) {
	for text, expectedType := range map[string]any{
		" :hunter2@127.0.0.1:1\n":                            (*redis.Client)(nil), //nolint:gocritic // Pasted with white space, on purpose.
		"VALKEYS://u:hunter2@127.0.0.1:1/2":                  (*redis.Client)(nil),
		"redis://127.0.0.1:1?master_name=m&password=hunter2": (*redis.Client)(nil),
		"redis://u:hunter2@127.0.0.1:1?addr=127.0.0.2:1":     (*redis.ClusterClient)(nil),
	} {
		u, err := Parse(text)
		require.NoError(t, err, text)
		client := u.NewClient() // It dials when it is first used.
		assert.IsType(t, expectedType, client)
		require.NoError(t, client.Close())
		encoded, err := json.Marshal(u)
		require.NoError(t, err)
		assert.NotContains(t, fmt.Sprintf("%v %+[1]v %#[1]v %s", u, encoded), "hunter2")
	}
}
