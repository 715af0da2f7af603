package inspect

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// newFakeInstance returns an instance that responds to each path in bodies, with SELF
// replaced by its own URL, and to any other path with 404.
func newFakeInstance(t *testing.T, bodies map[string]string) *Instance {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, ok := bodies[r.URL.Path]
		w.Header().Set("Content-Type", "application/json")
		if !ok {
			w.WriteHeader(http.StatusNotFound)
		} else if strings.Contains(body, `"DOWN"`) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, strings.ReplaceAll(body, "SELF", "http://"+r.Host))
	}))
	t.Cleanup(server.Close)
	return &Instance{
		Name: "shop", ManagementURL: server.URL + "/manage/", HealthURL: server.URL + "/health",
		Client: server.Client(),
	}
}

func TestInstance_FollowsLinksOnlyOnRegisteredHost(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another host received a request") }))
	defer other.Close()
	in := newFakeInstance(t, map[string]string{
		"/manage/":      `{"_links": {"info": {"href": "SELF/manage/about"}, "env": {"href": "` + other.URL + `/x"}, "heapdump": {"href": "SELF/y"}}}`,
		"/manage/about": `{"version": 7}`,
		"/manage/env":   `{"activeProfiles": ["own"], "propertySources": []}`,
	})
	info, err := in.FetchInfo(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "7", info.Version)
	env, err := in.FetchEnvironment(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"own"}, env.Profiles)
	names, err := in.ListEndpoints(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"info", "health", "env"}, names)
}

func TestFetchHealth_ReturnsDetailsOfDownService(t *testing.T) {
	health, err := newFakeInstance(t, map[string]string{"/health": `{"status": "DOWN", "components": {
		"db": {"status": "DOWN", "components": {"main": {"status": "DOWN", "details": {"error": "no route to pg://a:b@db"}}}}}}`}).FetchHealth(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "DOWN", health.Status)
	assert.Equal(t, map[string]any{"error": "no route to pg://a:******@db"}, health.Components["db"].Components["main"].Details)
}

func TestInstance_InvalidResponseIsNotRequestError(t *testing.T) {
	for body, expected := range map[string]string{
		"<html>":                      "not JSON",
		`{"threads": 3}`:              "not in the format of Actuator's threaddump endpoint",
		strings.Repeat("[", 16<<20):   "not JSON",
		strings.Repeat(" ", 16<<20+1): "larger than the limit",
	} {
		_, err := newFakeInstance(t, map[string]string{"/manage/dump": body}).DumpThreads(t.Context())
		require.ErrorContains(t, err, expected)
		_, isRequestError := errors.AsType[*RequestError](err)
		assert.False(t, isRequestError)
	}
}

func TestFetchMetric_ReturnsNilForNonFiniteValue(t *testing.T) {
	metric, err := newFakeInstance(t, map[string]string{
		"/manage/metrics":     `{"names": ["a b"]}`,
		"/manage/metrics/a b": `{"measurements": [{"statistic": "MAX", "value": "NaN"}, {"statistic": "COUNT", "value": 1e999}]}`,
	}).FetchMetric(t.Context(), "a b", nil)
	require.NoError(t, err)
	assert.Equal(t, []Measurement{{"MAX", nil}, {"COUNT", nil}}, metric.Measurements)
}

func TestParseTime_AcceptsFormatsOfAllVersions(t *testing.T) {
	for _, input := range []string{`1772366400000`, `"2026-03-01T13:00:00.000+0100"`, `"2026-03-01T12:00:00Z"`} {
		assert.Equal(t, "2026-03-01 12:00:00 +0000 UTC", parseTime(gjson.Parse(input)).String())
	}
	for _, input := range []string{`60500`, `"60500"`, `"PT1M0.5S"`} {
		assert.Equal(t, new(60500.0), parseMilliseconds(gjson.Parse(input)))
	}
	assert.Nil(t, parseMilliseconds(gjson.Parse("null")))
}

func FuzzParsedResponseIsEncodable(f *testing.F) {
	f.Add(`{"status": "UP", "details": {"db": {"status": "UP"}}, "timestamp": 1e18, "timeTaken": "PT1S", "info": {"timeTaken": "3"}}`)
	f.Add(`{"timestamp": "9999-12-31T23:59:59-10:00", "add": [{"args": [{"type": "int"}]}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		root := gjson.Parse(body)
		members, _ := decodeJSON(root).(map[string]any)
		_, err := json.Marshal([]any{parseHealthMembers(members), parseExchange(root), parseLegacyExchange(root), parseSession(root), parseOperations(root), formatStackFrame(root)})
		assert.NoError(t, err)
	})
}
