package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

// newGatedShopConfig starts a service and returns a configuration with one route, shop,
// whose watermark gate, busy, reads the pushed gauge load.
func newGatedShopConfig(t *testing.T) string {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }))
	t.Cleanup(service.Close)
	return fmt.Sprintf(`
[upstream.shop]
servers = [%q]
[gauge.load]
source = "push"
[gate.busy]
type = "watermark"
gauge = "load"
high = 50
low = 25
[[route]]
name = "shop"
upstream = "shop"
gates = ["busy"]
`, service.URL)
}

func pushLoad(n *nodetest.Node, value int) {
	n.MustCallAPI("PUT", "/api/v1/gauges/load", fmt.Sprintf(`{"value": %d}`, value))
}

func TestAdminAuth_EnforcesTokenScopes(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, newGatedShopConfig(t))
	const basicAdmin = "Basic OnRlc3QtYWRtaW4tdG9rZW4="
	for _, c := range []struct {
		call, authorization, origin string
		expected                    int
	}{
		{"GET /healthz", "", "", 200},
		{"GET /metrics", "", "", 200},
		{"GET /api/v1/routes", "", "", 401},
		{"GET /api/v1/routes", "Bearer wrong", "", 401},
		{"GET /api/v1/routes", "Bearer " + nodetest.ServiceToken, "", 403},
		{"GET /api/v1/routes", "bearer " + nodetest.Token, "", 200},
		{"GET /api/v1/routes", basicAdmin, "", 200},
		{"GET /api/v1/routes/shop/reset", basicAdmin, "", 405},
		{"POST /api/v1/routes/shop/reset", basicAdmin, "https://elsewhere.example", 403},
		{"POST /api/v1/routes/nope/reset", basicAdmin, "", 404},
	} {
		method, path, _ := strings.Cut(c.call, " ")
		assert.Equal(t, c.expected, n.Do(method, n.Admin+path, "", "Authorization", c.authorization, "Origin", c.origin).Status, c)
	}
	assert.Less(t, n.Do("PUT", n.Admin+"/api/v1/gauges/load", `{"value": 1}`, "Authorization", "Bearer "+nodetest.ServiceToken).Status, 300)
}

func TestAdminToken_GeneratedFileIsPrivateAndUsedByCLI(t *testing.T) {
	t.Parallel()
	n, cache := nodetest.New(t, "[admin]\naddress = '${ADMIN}'"), t.TempDir()
	n.Env = append(n.Env, "TIDEGATE_CACHE="+cache)
	n.Start()
	assert.Equal(t, 401, n.Do("GET", n.Admin+"/api/v1/status", "", "Authorization", "Bearer ").Status)
	out, err := n.Run("status")
	require.NoError(t, err, out)

	files, _ := filepath.Glob(filepath.Join(cache, "tokens", "*"))
	require.Len(t, files, 1)
	info, err := os.Stat(files[0])
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	token, err := os.ReadFile(files[0])
	require.NoError(t, err)
	assert.NotContains(t, n.Output(), strings.TrimSpace(string(token)))
}

func TestNode_StartsWithoutWritableCache(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, "[admin]\naddress = '${ADMIN}'")
	n.Env = append(n.Env, "TIDEGATE_CACHE=/dev/null/cache")
	n.Start()
	testkit.WaitUntil(t, "the warning is logged", func() bool { return strings.Contains(n.Output(), "could not save the generated admin token") })
}

func TestRouteCounters_AreExactAndCanBePausedAndReset(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, newGatedShopConfig(t))
	getCounts := func() string { return n.GetItem("routes", "shop").Get("[requests,admitted,shed]").Raw }
	sendRequests := func() {
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() {
				for range 25 {
					n.Get("/")
				}
			})
		}
		clients.Wait()
	}
	sendRequests()
	pushLoad(n, 50)
	sendRequests()
	assert.Equal(t, "[400,200,200]", getCounts())

	n.MustCallAPI("PATCH", "/api/v1/routes/shop", `{"counting": false}`)
	sendRequests()
	assert.Equal(t, "[400,200,200]", getCounts())
	n.MustCallAPI("POST", "/api/v1/routes/shop/reset", "")
	n.MustCallAPI("PATCH", "/api/v1/routes/shop", `{"counting": true}`)
	n.Get("/")
	assert.Equal(t, "[1,0,1]", getCounts())
	assert.Contains(t, n.CallAPI("GET", "/metrics", "").Body, `tidegate_requests_total{route="shop",verdict="shed"} 401`)
	assert.Len(t, n.GetEvents("admin.changed"), 3)
	assert.Equal(t, `invalid request body: unknown field "countng"`,
		n.CallAPI("PATCH", "/api/v1/routes/shop", `{"countng": true}`).JSON("detail").String())
}

func TestEventStream_DeliversLiveEvents(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, newGatedShopConfig(t))
	pushLoad(n, 50)
	request, err := http.NewRequestWithContext(t.Context(), "GET", n.Admin+"/api/v1/events", nil)
	require.NoError(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + nodetest.Token}, "Accept": {"text/event-stream"}}
	response, err := (&http.Client{Timeout: testkit.DefaultTimeout}).Do(request)
	require.NoError(t, err)
	defer response.Body.Close()

	lines := bufio.NewScanner(response.Body)
	readUntil := func(text string) {
		for lines.Scan() && !strings.Contains(lines.Text(), text) {
			continue
		}
		require.Contains(t, lines.Text(), text)
	}
	readUntil(`"kind":"gate.closed"`)
	pushLoad(n, 25)
	readUntil(`"kind":"gate.opened"`)

	n.Reload(newGatedShopConfig(t))
	readUntil(`"kind":"config.reloaded"`)
	n.Reload("[admin]\naddress = '${ADMIN}'\ntoken = 'another'")
	_, err = io.Copy(io.Discard, response.Body)
	require.NoError(t, err, "the stream closes when its token is revoked")
}

func TestAdminAPI_ReturnsProblemJSONForUnknownEndpoints(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, "")
	for call, expected := range map[string]string{
		"GET /api/v1/rotues":  `404 there is no endpoint at "/api/v1/rotues"; /api/v1/openapi.yaml lists them`,
		"GET /api/v1/reload":  `405 "/api/v1/reload" does not allow GET; use POST`,
		"GET /assets/none.js": `404 the dashboard has no file "/assets/none.js"`,
	} {
		method, path, _ := strings.Cut(call, " ")
		response := n.CallAPI(method, path, "")
		assert.Equal(t, "application/problem+json", response.Header.Get("Content-Type"))
		assert.True(t, json.Valid([]byte(response.Body)), response.Body)
		assert.Equal(t, expected, fmt.Sprint(response.Status, " ", response.JSON("detail")))
	}
	response, err := http.Get(n.Admin + "/healthz?" + strings.Repeat("x", 80<<10))
	require.NoError(t, err)
	defer response.Body.Close() // The connection is reset because the rest of the request header is unread.
	assert.Equal(t, 431, response.StatusCode)
}

func TestReload_TruncatesErrorsInRejectionEvent(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, "")
	n.Configure(strings.Repeat("[[route]]\nrespond = 1\npath = '*?'\n", 25))
	assert.Equal(t, 50, strings.Count(n.CallAPI("POST", "/api/v1/reload", "").Body, "found "))
	message := n.GetEvents("config.rejected")[0].Get("message").Str
	assert.Equal(t, 10, strings.Count(message, "found "))
	assert.Contains(t, message, "and 40 more")
}
