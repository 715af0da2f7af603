package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit/actuatortest"
	"github.com/tidegate/tidegate/internal/testkit/jvmtest"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

// registerInstance registers an instance and returns the path prefix of its inspection endpoints.
func registerInstance(n *nodetest.Node, registration string) string {
	return "/api/v1/instances/" + n.MustCallAPI("POST", "/instances", registration).JSON("id").Str + "/"
}

func assertInspectionFails(t *testing.T, actual nodetest.Response, status int, detail string) {
	t.Helper()
	assert.Equal(t, status, actual.Status, actual.Body)
	assert.Contains(t, actual.JSON("detail").Str, detail)
}

// versionIndependentResponses holds, by endpoint, the responses that are equal for every Spring Boot version.
var versionIndependentResponses = map[string]string{
	"endpoints": `["info", "health", "metrics", "env", "loggers", "threads", "sessions", "exchanges"]`,
	"info":      `{"version": "4.2.0", "info": {"build": {"artifact": "shop", "version": "4.2.0"}, "git": {"branch": "main"}, "licenceKey": "******"}}`,
	"health": `{"status": "UP", "components": {
		"db": {"status": "UP", "details": {"database": "PostgreSQL", "url": "postgres://shop:******@db/shop"}},
		"diskSpace": {"status": "UP", "details": {"total": 68719476736, "free": 17179869184, "threshold": 10485760}}}}`,
	"memory": `{"heap_used": 125829120, "heap_committed": 268435456, "heap_max": 536870912, "nonheap_used": 67108864, "threads": 31}`,
	"env": `{"profiles": ["live"], "properties": [
		{"source": "server.ports", "name": "local.server.port", "value": 8080},
		{"source": "systemEnvironment", "name": "DB_PASSWORD", "value": "******"},
		{"source": "systemEnvironment", "name": "REDIS_URL", "value": "redis://:******@cache:6379"},
		{"source": "systemProperties", "name": "java.version", "value": "17.0.15"},
		{"source": "systemProperties", "name": "sun.java.command", "value": "shop.jar --mail.password=****** --debug"}]}`,
	"loggers": `{"levels": ["OFF", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"], "loggers": [{"name": "ROOT", "configured": "INFO", "effective": "INFO"},
		{"name": "com.example", "effective": "INFO"}, {"name": "com.example.shop", "effective": "INFO"}]}`,
	"threads": `[
		{"id": 1, "name": "main", "state": "RUNNABLE", "daemon": false,
		 "stack": ["sun.nio.ch.Net.poll(Native Method)", "com.example.shop.Stock.load(Stock.java:88)"]},
		{"id": 24, "name": "http-nio-8080-exec-1", "state": "BLOCKED", "daemon": true, "lock": "com.example.shop.Stock@1b6d3586", "lock_owner": "main",
		 "stack": ["com.example.shop.Stock.take(Stock.java:41)", "jdk.proxy2.$Proxy9.take(Unknown Source)"]}]`,
	"exchanges": `[{"time": "2026-03-01T12:00:00Z", "method": "POST", "uri": "/orders;jsessionid=******", "status": 201, "duration_ms": 23,
		"request_fields": {"accept": "*/*", "authorization": "******"}, "response_fields": {"set-cookie": "******"}}]`,
}

func TestInspect_NormalizesActuatorVersions(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, "")
	for boot := 1; boot <= 3; boot++ {
		service := actuatortest.Start(t, actuatortest.Options{Boot: boot, Password: actuatortest.Secret})
		prefix := registerInstance(n, service.BuildRegistration("shop"))
		for endpoint, expected := range versionIndependentResponses {
			actual := strings.ReplaceAll(n.MustCallAPI("GET", prefix+endpoint, "").Body, "http://shop.example", "") // 1.x records no host.
			assert.JSONEq(t, expected, actual, "%s of %d.x", endpoint, boot)
		}
		assert.EqualValues(t, 3, n.MustCallAPI("GET", prefix+"sessions", "").JSON("figures.active").Int())

		n.MustCallAPI("PUT", prefix+"loggers/com.example", `{"level": "debug"}`)
		assert.Equal(t, "DEBUG", service.GetLevel(actuatortest.Logger))
		assert.Equal(t, http.StatusNoContent, n.CallAPI("PUT", prefix+"loggers/com.example", `{"level": null}`).Status)
		assert.Equal(t, "INFO", service.GetLevel(actuatortest.Logger))
	}
	changes := n.GetEvents("admin.changed")
	require.Len(t, changes, 6)
	assert.Contains(t, fmt.Sprint(changes), `of shop, the logger \"com.example\" was set to DEBUG`)
	assert.NotContains(t, n.Output(), actuatortest.Secret)
}

func TestInspect_ReturnsMetricsAndSessions(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, "")
	prefix := registerInstance(n, actuatortest.Start(t, actuatortest.Options{Boot: 3}).BuildRegistration("shop"))
	assert.Equal(t, "jvm.memory.committed", n.MustCallAPI("GET", prefix+"metrics", "").JSON("0").Str)
	assert.JSONEq(t, `{"name": "jvm.memory.used", "unit": "bytes", "measurements": [{"statistic": "VALUE", "value": 20971520}],
		"tags": [{"tag": "area", "values": ["heap"]}]}`, n.MustCallAPI("GET", prefix+"metrics/jvm.memory.used?tag=id:G1+Eden+Space", "").Body)
	assert.JSONEq(t, `{"figures": {"active": 3, "max": 9, "created": 40, "expired": 37, "rejected": 0}, "sessions": [{"id": "******",
		"created": "2026-03-01T12:00:00Z", "last_used": "2026-03-01T12:01:00Z", "timeout_s": 1800, "expired": false, "attributes": ["cart"]}]}`,
		n.MustCallAPI("GET", prefix+"sessions?user="+actuatortest.User, "").Body)
	assertInspectionFails(t, n.CallAPI("GET", prefix+"metrics/jvm.memory.used?tag=area:attic", ""), 404, "no series")
	assertInspectionFails(t, n.CallAPI("GET", prefix+"metrics/jvm.memory.used?tag=area", ""), 400, "name:value")

	prefix = registerInstance(n, actuatortest.Start(t, actuatortest.Options{Boot: 1}).BuildRegistration("old"))
	assert.Equal(t, "heap", n.MustCallAPI("GET", prefix+"metrics", "").JSON("0").Str)
	assert.JSONEq(t, `{"name": "systemload.average", "measurements": [{"statistic": "VALUE", "value": 0.25}], "tags": []}`,
		n.MustCallAPI("GET", prefix+"metrics/systemload.average", "").Body)
	assertInspectionFails(t, n.CallAPI("GET", prefix+"metrics/absent", ""), 404, `old has no metric "absent"`)
	assertInspectionFails(t, n.CallAPI("GET", prefix+"sessions?user=ada", ""), 404, "does not expose Actuator's sessions endpoint")
}

func TestInspect_ReportsErrorCauses(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, "")
	for _, boot := range []int{1, 3} {
		service := actuatortest.Start(t, actuatortest.Options{Boot: boot, Hide: []string{"env", "metrics", "sessions"}})
		prefix := registerInstance(n, service.BuildRegistration("shop"))
		assert.JSONEq(t, `["info", "health", "loggers", "threads", "exchanges"]`, n.MustCallAPI("GET", prefix+"endpoints", "").Body)
		for _, endpoint := range []string{"env", "memory", "sessions", "jmx"} {
			assertInspectionFails(t, n.CallAPI("GET", prefix+endpoint, ""), 404, "shop does not expose")
		}
		assert.Equal(t, 404, n.CallAPI("GET", prefix+"heapdump", "").Status)
		assertInspectionFails(t, n.CallAPI("PUT", prefix+"loggers/ROOT", `{"level": "LOUD"}`), 400, `expected one of TRACE`)
		assertInspectionFails(t, n.CallAPI("PUT", prefix+"loggers/ROOT", `{}`), 400, `{"level": null}`)
		assertInspectionFails(t, n.CallAPI("PUT", prefix+"loggers/..%2Frefresh", `{"level": null}`), 400, "is not a valid logger name")
		assert.Equal(t, 403, n.Do("GET", n.Admin+prefix+"info", "", "Authorization", "Bearer "+nodetest.ServiceToken).Status)
		service.Close()
		assertInspectionFails(t, n.CallAPI("GET", prefix+"info", ""), 502, "connection refused")
	}
	assert.Empty(t, n.GetEvents("admin.changed"))
	assertInspectionFails(t, n.CallAPI("GET", "/api/v1/instances/nobody/info", ""), 404, "no instance has registered")

	locked := actuatortest.Start(t, actuatortest.Options{Boot: 2, Password: "right"})
	prefix := registerInstance(n, strings.Replace(locked.BuildRegistration("shop"), "right", "wrong", 1))
	assertInspectionFails(t, n.CallAPI("GET", prefix+"env", ""), 502, "401 Unauthorized; check user.name and user.password")
}

func TestInspect_RejectsRedirectsAndDisallowedAddresses(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, "")
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other server received a request") }))
	defer other.Close()
	redirecting := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusFound))
	defer redirecting.Close()
	prefix := registerInstance(n, fmt.Sprintf(`{"name": "shop", "url": %q}`, redirecting.URL))
	assertInspectionFails(t, n.CallAPI("GET", prefix+"env", ""), 502, "302 Found")

	n.Reload("[registry]\nallow = ['127.0.0.2/32']")
	prefix = registerInstance(n, fmt.Sprintf(`{"name": "shop", "url": %q}`, strings.Replace(other.URL, "127.0.0.1", "localhost", 1)))
	assertInspectionFails(t, n.CallAPI("GET", prefix+"env", ""), 502, "outside [registry] allow")
}

func TestInspect_ReadsAndWritesMBeansThroughJolokia(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, "[registry]\njmx_write = ['shop']")
	service := actuatortest.Start(t, actuatortest.Options{Boot: 2, Jolokia: jvmtest.Start(t).Jolokia})
	prefix := registerInstance(n, service.BuildRegistration("till"))
	getMBean := func(name string) nodetest.Response {
		return n.CallAPI("GET", prefix+"jmx/bean?name="+url.QueryEscape(name), "")
	}
	postJMX := func(endpoint, members string) nodetest.Response {
		return n.CallAPI("POST", prefix+"jmx/"+endpoint, `{"bean": "`+jvmtest.Processor+`", `+members+`}`)
	}

	beans := n.MustCallAPI("GET", prefix+"jmx", "")
	assert.False(t, beans.JSON("writable").Bool())
	assert.Contains(t, beans.Body, `"demo:name=Processor,type=Servlet"`)
	for _, name := range beans.JSON("beans").Array() {
		n.MustCallAPI("GET", prefix+"jmx/bean?name="+url.QueryEscape(name.Str), "")
	}
	pool := getMBean("java.lang:name=Eden Space,type=MemoryPool")
	assert.Contains(t, pool.JSON(`attributes.#(name=="UsageThreshold").error`).Str, "not supported")
	assert.Positive(t, pool.JSON(`attributes.#(name=="Usage").value.committed`).Int())
	assertInspectionFails(t, postJMX("write", `"attribute": "Backlog", "value": 1`), 403, `add "till" to jmx_write`)
	assertInspectionFails(t, postJMX("invoke", `"operation": "add(int)", "arguments": [1]`), 403, "jmx_write")
	assertInspectionFails(t, getMBean("demo:type=Nothing"), 404, "Nothing")
	assertInspectionFails(t, getMBean("demo:type=*"), 400, "pattern")

	prefix = registerInstance(n, service.BuildRegistration("shop"))
	assert.JSONEq(t, `{"previous": 7}`, postJMX("write", `"attribute": "Backlog", "value": 0`).Body)
	assert.JSONEq(t, `{"result": 5}`, postJMX("invoke", `"operation": "add(int)", "arguments": ["5"]`).Body)
	assert.Equal(t, 400, postJMX("write", `"attribute": "Backlog", "value": "many"`).Status)
	assert.JSONEq(t, `{"name": "`+jvmtest.Processor+`", "attributes": [{"name": "Backlog", "type": "int", "writable": true, "value": 5}],
		"operations": [{"name": "add", "signature": "add(int)", "arguments": [{"name": "p1", "type": "int"}], "returns": "int"}]}`, getMBean(jvmtest.Processor).Body)
	n.MustCallAPI("POST", prefix+"jmx/invoke", `{"bean": "java.lang:type=Threading", "operation": "resetPeakThreadCount()"}`)
	assert.Len(t, n.GetEvents("admin.changed"), 3)
}
