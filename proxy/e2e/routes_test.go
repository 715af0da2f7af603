package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

func TestRoutes_CountAndGateEveryPathVariant(t *testing.T) {
	t.Parallel()
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s %s", r.Method, r.RequestURI, body)
	}))
	defer service.Close()
	n := nodetest.Start(t, `
[upstream.shop]
servers = ['`+service.URL+`']
[gate.blocked]
type = "watermark"
gauge = "route.root.inflight"
high = 2000
low = 1000
mode = "closed"
[[route]]
upstream = "shop"
[[route]]
path = "/admin"
upstream = "shop"
gates = ["blocked"]
`)
	assert.Equal(t, "POST /a%2Fb//c?x=%2f;y hello", n.Do("POST", n.URL+"/a%2Fb//c?x=%2f;y", "hello").Body)
	for _, path := range []string{"/admin", "/ADMIN", "/admin.", "/x/../admin", "//admin", "/admin%2Fx", "/admin;x", "/admin/../x"} {
		assert.Equal(t, http.StatusServiceUnavailable, n.Get(path).Status, path)
	}
	root, admin := n.GetItem("routes", "root"), n.GetItem("routes", "admin")
	assert.Equal(t, []int64{1, 3, 0, 5}, []int64{root.Get("admitted").Int(), root.Get("shed").Int(), admin.Get("admitted").Int(), admin.Get("shed").Int()})

	explained := n.MustCallAPI("POST", "/api/v1/explain", `{"url": "http://shop.test/Admin/users?x=1"}`)
	assert.JSONEq(t, `["root", ["admin"], ["blocked", "shop"], ["shed", "admit"], "shed", 503]`,
		explained.JSON(`[route,other_routes,steps.#.name,steps.#.verdict,verdict,status]`).Raw)
	assert.Equal(t, root.Get("requests").Int(), n.GetItem("routes", "root").Get("requests").Int(), "a dry run counts nothing")
	assert.Contains(t, n.CallAPI("POST", "/api/v1/explain", `{"url": "ftp://x/"}`).JSON("detail").String(), "target")
}

func TestDescriptors_RecoversFromExhaustion(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, "[[route]]\nrespond = 204")
	run := nodetest.NewCommand(t, "run", "-c", n.File)
	limited := exec.Command("sh", append([]string{"-c", `ulimit -n 40 && exec "$@"`, "sh"}, run.Args...)...)
	limited.Env = slices.Concat(run.Env, n.Env)
	process := testkit.StartProcess(t, limited)
	process.WaitUntilReady("the node listens", func() bool { return testkit.IsListening(n.Address) })

	var conns []net.Conn
	for range 60 {
		conn, err := net.Dial("tcp", n.Address)
		require.NoError(t, err)
		conns = append(conns, conn)
	}
	process.WaitUntilReady("the descriptor limit is logged", func() bool { return strings.Contains(process.Output(), "ulimit -n") })
	for _, conn := range conns {
		require.NoError(t, conn.Close())
	}
	assert.Equal(t, http.StatusNoContent, n.Get("/").Status)
}
