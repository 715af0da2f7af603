package registry

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/platform/redact"
)

func parseHeartbeat(text []byte) (b Heartbeat, err error) {
	if err = json.Unmarshal(text, &b); err == nil {
		err = b.normalize()
	}
	return b, err
}

func TestHeartbeat_RejectsInvalidInput(t *testing.T) {
	for text, expectedError := range map[string]string{
		`{"instance": "a"}`:                                `"application" has 0 bytes`,
		`{"application": "Tidegate", "instance": "a"}`:     "is reserved",
		`{"application": "TİDEGATE", "instance": "a"}`:     "is reserved",
		`{"figures": [1]}`:                                 `"figures" is [1], expected an object`,
		`{"figures": {"load": "x"}}`:                       `"load" in "figures": found`,
		`{"figures": {"load": 1e999}}`:                     `"load" in "figures": found`,
		`{"application": "shop"}`:                          `send "instance"`,
		`{"application": "shop", "host": "http://web"}`:    `"host" is "http://web"`,
		`{"application": "shop", "host": "web:80"}`:        `"host" is "web:80"`,
		`{"application": "shop", "port": 65536}`:           `"port" is 65536`,
		`{"application": "shop", "every": "1ms"}`:          `"every" is "1ms"`,
		`{"instance": "` + strings.Repeat("a", 257) + `"}`: "257 bytes, expected at most 256",
	} {
		_, err := parseHeartbeat([]byte(text))
		assert.ErrorContains(t, err, expectedError, text)
	}
}

func TestHeartbeat_AcceptsFloatPortAndNullMetrics(t *testing.T) {
	b, err := parseHeartbeat([]byte(`{"application": "shop", "host": "web", "port": 9000.0, "figures": {"backlog": null, "today": 0, "caf\u00e9": -1.5e3}}`))
	require.NoError(t, err)
	assert.Equal(t, "web:9000", b.Instance)
	assert.Equal(t, Metrics{"today": 0, "café": -1500}, b.Metrics)
}

// An accepted heartbeat is unchanged by a round trip through the store.
func FuzzHeartbeat(f *testing.F) {
	f.Add([]byte(`{"application": "shop", "host": "[::1]", "port": "9000", "every": 2.5, "figures": {"backlog": 12}}`))
	f.Add([]byte(`{"application": " shop ", "instance": "a", "every": "1m", "goodbye": true}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		b, err := parseHeartbeat(text)
		if err != nil {
			return
		}
		stored, err := json.Marshal(b)
		require.NoError(t, err)
		again, err := parseHeartbeat(stored)
		require.NoError(t, err)
		restored, err := json.Marshal(again)
		require.NoError(t, err)
		require.Equal(t, string(stored), string(restored))
	})
}

func TestRegistration_RejectsInvalidInput(t *testing.T) {
	r := newTestRegistry(t, store.NewMemoryStore(), "a", "")
	for text, expectedError := range map[string]string{
		`[]`:                                             "not a JSON object",
		`{"name": "shop"}`:                               `"healthUrl" is missing`,
		`{"healthUrl": "http://web"}`:                    `"name" has 0 bytes`,
		`{"name": "a", "healthUrl": "/health"}`:          "absolute",
		`{"name": "a", "healthUrl": "ftp://web"}`:        "absolute",
		strings.Repeat(" ", maxRegistrationBytes) + "{}": "expected at most 32768",
	} {
		reg, err := ParseRegistration([]byte(text))
		if err == nil {
			_, err = r.Register(reg)
		}
		assert.ErrorContains(t, err, expectedError)
	}
	assert.Equal(t, "cff917ccf90e", mustRegister(t, r, "https://health"), "the ID equals Spring Boot Admin's")
}

func TestRegistration_MasksSecretsInsideValues(t *testing.T) {
	reg := Registration{Metadata: map[string]string{"db": "jdbc:mysql://db/shop?password=hunter2&ssl=true", "db.pwd": "hunter2"}}
	assert.Equal(t, map[string]string{"db": "jdbc:mysql://db/shop?password=******&ssl=true", "db.pwd": redact.Placeholder}, reg.Masked().Metadata)
}

func FuzzRegistration(f *testing.F) {
	f.Add([]byte(`{"name": "shop", "healthUrl": "http://u:p@web/health?token=1", "metadata": {"user.password": "x", "n": 1}}`))
	f.Add([]byte(`{"name": "shop", "url": "http://web/", "service_url": "https://web"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		reg, err := ParseRegistration(body)
		if err != nil || reg.validateURLs(nil) != nil {
			return
		}
		described := describeRegistration(store.Entry[Registration]{Item: reg})
		require.NotEmpty(t, described.Application)
		require.NotEmpty(t, described.Host)
		require.NotRegexp(t, `^https?://[^/#]*@`, described.Registration.HealthURL)
		for key, value := range described.Registration.Metadata {
			require.True(t, !redact.IsSecretName(key) || value == redact.Placeholder, key)
		}
	})
}

func TestParseHealth_DerivesStatus(t *testing.T) {
	const actuator = "application/vnd.spring-boot.actuator.v3+json"
	for i, c := range []struct {
		code              int
		contentType, body string
		expected          Status
	}{
		{503, actuator, `{"status": "up"}`, Up},
		{200, "application/json", `{"status": "Degraded"}`, "DEGRADED"},
		{404, "application/json", `{"status": 404}`, Down},
		{200, "text/plain", `{"status": "DOWN"}`, Up},
		{200, actuator, `{"status": `, Offline},
		{200, actuator, strings.Repeat("[", maxResponseBytes/2) + strings.Repeat("]", maxResponseBytes/2), Offline},
	} {
		actual, _ := ParseHealth(c.code, c.contentType, []byte(c.body))
		assert.Equal(t, c.expected, actual, i)
	}
}

func FuzzHealth(f *testing.F) {
	f.Add(200, "application/json", []byte(`{"status": "UP", "components": {"db": {"status": "DOWN"}}}`))
	f.Add(500, "text/html", []byte("<p>"))
	f.Fuzz(func(t *testing.T, code int, contentType string, body []byte) {
		status, why := ParseHealth(code, contentType, body)
		require.NotEmpty(t, status)
		require.Less(t, len(status), 100)
		require.True(t, why == "" || status == Down || status == Offline)
	})
}
