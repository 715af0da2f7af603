package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

// startAuthService starts the server that receives the guest's HTTP callouts.
func startAuthService(t *testing.T) string {
	auth := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requestBody, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/never":
			<-r.Context().Done()
		case "/no":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			fmt.Fprintf(w, "%s %s", requestBody, r.URL.Path)
		}
	}))
	t.Cleanup(auth.Close)
	return auth.URL
}

// TestProxyWasm_RunsGoSDKGuest runs a guest written with the Proxy-Wasm project's Go SDK.
func TestProxyWasm_RunsGoSDKGuest(t *testing.T) {
	t.Parallel()
	guest := wasmtest.BuildGo(t, "proxy/internal/wasm/abi/proxywasm/testguest")
	formatRoute := func(name, behaviour, keys string) string {
		return formatPluginRoute(t, name, guest, fmt.Sprintf("config_text = %q\n%s", behaviour, keys))
	}
	base := formatPluginBaseConfig(startEchoService(t)) + "[upstream.auth]\nservers = ['" + startAuthService(t) + "']\n"
	config := base + formatPluginRoute(t, "config", guest, "config = { a = 1 }") +
		formatRoute("fields", "fields", "") + formatRoute("counted", "fields", "") + formatRoute("shadow", "count", "mode = 'shadow'") +
		formatRoute("whole", "whole", "max_body = '256KiB'") + formatRoute("chunks", "chunks", "max_body = '64KiB'") +
		formatRoute("authorise", "authorise", "upstreams = ['auth']") + formatRoute("confined", "authorise", "") +
		formatRoute("fetch", "fetch", "upstreams = ['auth']") + formatRoute("postpone", "postpone", "") + formatRoute("count", "count", "") +
		formatRoute("properties", "properties", "root_id = 'main'\ngauges = ['load']")
	n := nodetest.Start(t, config)
	for name, test := range map[string]func(*testing.T, *nodetest.Node){
		"headers": testProxyWasmHeaders, "local responses": testProxyWasmLocalResponses, "bodies": testProxyWasmBodies, "callouts": testProxyWasmCallouts,
		"ticks": testProxyWasmTicks, "shared data and metrics": testProxyWasmSharedData, "properties": testProxyWasmProperties,
	} {
		t.Run(name, func(t *testing.T) { test(t, n) })
	}
	t.Run("configuration", func(t *testing.T) {
		assert.JSONEq(t, `{"a": 1}`, n.Get("/config").Body)
		n.Configure(base + formatRoute("bad", "nonsense", ""))
		assert.Contains(t, n.CallAPI("POST", "/api/v1/reload", "").Body, `no behaviour is called \"nonsense\"`)
	})
}

func testProxyWasmHeaders(t *testing.T, n *nodetest.Node) {
	edited := n.Get("/fields?q", "X-Replaced", "old", "X-Removed", "old").Header
	assert.Subset(t, edited, http.Header{"X-Got-X-Added": {"yes"}, "X-Got-X-Replaced": {"new"}, "X-Saw": {"200 for /fields?q"}})
	assert.NotContains(t, edited, "X-Got-X-Removed")
	assert.Regexp(t, `^..:authority shop. .:path /fields. .:method GET. .:scheme http. .user-agent u. .x-do list. .* .x-added yes. .x-replaced new.. \d+ true$`,
		n.Get("/fields", "X-Do", "list", "Host", "shop", "User-Agent", "u").Body)

	rewritten := n.Do("POST", n.URL+"/fields", "body", "X-Do", "rewrite").Header
	assert.Subset(t, rewritten, http.Header{"X-Got": {"PUT /new?q=1 4"}, "X-Got-Host": {"inner"}, "X-Got-X-Only": {"this"}})
	assert.NotContains(t, rewritten, "X-Got-X-Do")

	intact := n.Do("POST", n.URL+"/fields", "body", "X-Do", "corrupt")
	assert.Subset(t, intact.Header, http.Header{"X-Got": {"POST /fields 4"}, "X-Got-X-Refused": {"true", "true", "true", "true"}})
	assert.Equal(t, "body", intact.Body)

	assert.Equal(t, http.StatusAccepted, n.Get("/fields", "X-Do", "status").Status)
	assert.Equal(t, "101 for /fields", echoAfterUpgrade(t, n.URL+"/fields").Get("X-Saw"))
}

func testProxyWasmLocalResponses(t *testing.T, n *nodetest.Node) {
	refused := n.Get("/counted", "X-Do", "refuse")
	assert.Equal(t, "429 plugin slow down", fmt.Sprint(refused.Status, " ", refused.Header.Get("X-From"), " ", refused.Body))
	replaced := n.Do("POST", n.URL+"/counted", "secret", "X-Do", "replace")
	assert.Equal(t, "404 hidden", fmt.Sprint(replaced.Status, " ", replaced.Body))
	failed := n.Get("/counted", "X-Do", "panic")
	assert.Equal(t, http.StatusServiceUnavailable, failed.Status)
	assert.NotContains(t, failed.Body, "as asked")
	assert.Contains(t, n.GetItem("plugins", "counted").Get("last_failure.error").String(), "panic: as asked")
	n.WaitUntilReady("the panic is logged as one event", func() bool {
		return regexp.MustCompile(`plugin log.*panic: as asked.*goroutine .*OnHttpRequestHeaders`).MatchString(n.Output())
	})
	assert.Equal(t, http.StatusOK, n.Get("/counted").Status)
	waitForVerdicts(t, n, "counted", "2 admitted, 2 shed, 2 refused")
}

func testProxyWasmBodies(t *testing.T, n *nodetest.Node) {
	post := func(path, body string) nodetest.Response { return n.Do("POST", n.URL+path, body) }
	small := post("/whole", "a secret")
	assert.Equal(t, "<a *> POST /whole 10 5", small.Body+" "+small.Header.Get("X-Got")+" "+small.Header.Get("Content-Length"))
	assert.True(t, post("/whole", strings.Repeat("a secret", 25_000)).Body == "<"+strings.Repeat("a *", 25_000)+">")
	assert.Equal(t, http.StatusForbidden, post("/whole", strings.Repeat("a", 100_000)+"attack").Status)
	assert.Equal(t, http.StatusForbidden, postChunked(t, n.URL+"/whole", "attack").Status)
	assert.Equal(t, http.StatusRequestEntityTooLarge, post("/whole", strings.Repeat("a", 256<<10+1)).Status)

	trailed := postChunked(t, n.URL+"/whole", "secret")
	assert.Equal(t, "<*>", trailed.Body)
	assert.Subset(t, trailed.Header, http.Header{"Trailer-X-Sum": {"7 checked"}, "Trailer-X-Seen": {"yes"}})

	// max_body does not apply to bodies that the guest streams.
	assert.True(t, post("/chunks", strings.Repeat("a.", 100_000)).Body == strings.Repeat("b.", 100_000))
	large := strings.Repeat("0123456789", 300_000)
	untouched := post("/fields", large)
	assert.Equal(t, "POST /fields 3000000 3000000", untouched.Header.Get("X-Got")+" "+untouched.Header.Get("Content-Length"))
	assert.True(t, untouched.Body == large)
}

func testProxyWasmCallouts(t *testing.T, n *nodetest.Node) {
	var clients sync.WaitGroup
	for i := range 20 {
		clients.Go(func() {
			response := n.Do("POST", n.URL+"/authorise", "body", "X-Ask", fmt.Sprint("/user", i))
			assert.Equal(t, fmt.Sprint("body who? /user", i), response.Body+" "+response.Header.Get("X-Got-X-User"))
		})
	}
	clients.Wait()
	assert.Equal(t, `auth said "401"`, n.Do("POST", n.URL+"/authorise", "body", "X-Ask", "/no").Body)
	assert.Equal(t, `auth said ""`, n.Get("/authorise", "X-Ask", "/never", "X-Timeout", "20").Body)
	assert.Contains(t, n.Get("/confined", "X-Ask", "/").Body, "bad argument")
	assert.Equal(t, "admit", n.MustCallAPI("POST", "/api/v1/explain", `{"url": "http://x/authorise", "fields": {"X-Ask": "/no"}}`).JSON("verdict").String())
	testkit.WaitUntil(t, "the startup callout has completed", func() bool { return n.Get("/fetch").Body == "who? /token" })
	assert.Zero(t, n.GetItem("plugins", "authorise").Get("failures").Int())
}

func testProxyWasmTicks(t *testing.T, n *nodetest.Node) {
	assert.Equal(t, "by a tick", n.Get("/postpone").Header.Get("X-Got-X-Resumed"))
	testkit.WaitUntil(t, "ticks continue", func() bool { return n.GetItem("plugins", "postpone").Get("metrics.ticks").Int() > 3 })
}

func testProxyWasmSharedData(t *testing.T, n *nodetest.Node) {
	require.Equal(t, "1 1 -2", n.Get("/count").Body)
	var clients sync.WaitGroup
	for range 50 {
		clients.Go(func() { n.Get("/count") })
	}
	clients.Wait()
	assert.Equal(t, "52 52 -104", n.Get("/count").Body)
	assert.Contains(t, n.MustCallAPI("GET", "/metrics", "").Body, `tidegate_plugin_summary_sum{gate="count",name="sizes"} 520`)

	assert.Equal(t, "body", n.Do("POST", n.URL+"/shadow", "body").Body)
	assert.JSONEq(t, `[0, 0, 0]`, n.GetItem("plugins", "shadow").Get("[failures,shared_bytes,metrics.requests]").Raw)
}

func testProxyWasmProperties(t *testing.T, n *nodetest.Node) {
	assert.NotContains(t, n.Get("/properties").Header, "X-Load", "the gauge is stale")
	n.MustCallAPI("PUT", "/api/v1/gauges/load", `{"value": 2.5}`)
	assert.Subset(t, n.Get("/properties/a?b=c", "Host", "shop", "User-Agent", "u").Header, http.Header{
		"X-Path": {"/properties/a?b=c"}, "X-Url-Path": {"/properties/a"}, "X-Query": {"b=c"}, "X-Method": {"GET"},
		"X-Scheme": {"http"}, "X-Protocol": {"HTTP/1.1"}, "X-Agent": {"u"}, "X-Source": {"127.0.0.1:0"}, "X-Host": {"shop"},
		"X-Route": {"properties"}, "X-Cluster": {"service"}, "X-Name": {"properties"}, "X-Root": {"main"},
		"X-Recent": {"true"}, "X-Mine": {"kept"}, "X-Load": {"2.5"},
	})
	n.WaitUntilReady("the guest logs the end", func() bool { return strings.Contains(n.Output(), "done with /properties/a?b=c: 200") })
}
