package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

// startEchoService starts a server that echoes the request body and trailers, and reports the request line
// and headers in X-Got response headers. After "Upgrade: echo" it echoes the tunnel's bytes.
func startEchoService(t *testing.T) string {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if protocol := r.Header.Get("Upgrade"); protocol == "echo" {
			conn, buffered, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n")
			_, _ = io.Copy(conn, buffered)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		w.Header().Set("X-Got", fmt.Sprintf("%s %s %d", r.Method, r.RequestURI, r.ContentLength))
		w.Header().Set("X-Got-Host", r.Host)
		for name, values := range r.Header {
			w.Header()["X-Got-"+name] = values
		}
		for name, values := range r.Trailer {
			w.Header()[http.TrailerPrefix+name] = values
		}
		if r.ContentLength >= 0 && len(r.Trailer) == 0 {
			w.Header().Set("Content-Length", fmt.Sprint(len(body)))
		}
		_, _ = w.Write(body)
	}))
	t.Cleanup(service.Close)
	return service.URL
}

// formatPluginRoute writes module to a file and returns a plugin gate and a route to the upstream
// "service". name is the gate's name, the route's name and its path; keys are extra gate keys.
func formatPluginRoute(t *testing.T, name string, module []byte, keys string) string {
	file := filepath.Join(t.TempDir(), "plugin.wasm")
	require.NoError(t, os.WriteFile(file, module, 0o600))
	return fmt.Sprintf("[[route]]\nname = %[1]q\npath = '/%[1]s'\nupstream = 'service'\ngates = [%[1]q]\n"+
		"[gate.%[1]s]\ntype = 'plugin'\nwasm = %[2]q\n%[3]s\n", name, file, keys)
}

func formatPluginBaseConfig(service string) string {
	return "[gauge.load]\nsource = 'push'\n[upstream.service]\nlimit = 'off'\nservers = ['" + service + "']\n"
}

// postChunked sends body chunked, with the trailer X-Sum. The response's trailers are added
// to its headers with the prefix "Trailer-".
func postChunked(t *testing.T, url, body string) nodetest.Response {
	request, err := http.NewRequest("POST", url, io.MultiReader(strings.NewReader(body)))
	require.NoError(t, err)
	request.Close, request.Trailer = true, http.Header{"X-Sum": {"7"}}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	for name, values := range response.Trailer {
		response.Header["Trailer-"+name] = values
	}
	return nodetest.Response{Status: response.StatusCode, Header: response.Header, Body: string(read)}
}

// echoAfterUpgrade upgrades a connection, checks that the tunnel echoes, and returns the 101 response's headers.
func echoAfterUpgrade(t *testing.T, url string) http.Header {
	request, err := http.NewRequest("GET", url, nil)
	require.NoError(t, err)
	request.Header = http.Header{"Connection": {"upgrade"}, "Upgrade": {"echo"}}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusSwitchingProtocols, response.StatusCode)
	echoed := []byte("ping")
	_, err = response.Body.(io.Writer).Write(echoed)
	require.NoError(t, err)
	_, err = io.ReadFull(response.Body, echoed)
	require.NoError(t, err)
	require.Equal(t, "ping", string(echoed))
	return response.Header
}

// waitForVerdicts waits until the admitted, shed and refused counts of the route and gate called name equal
// expected. It must poll: a plugin's local response is counted only after it is sent.
func waitForVerdicts(t *testing.T, n *nodetest.Node, name, expected string) {
	t.Helper()
	testkit.WaitUntil(t, name+" has "+expected, func() bool {
		route, gate := n.GetItem("routes", name), n.GetItem("gates", name)
		return expected == fmt.Sprintf("%v admitted, %v shed, %v refused", route.Get("admitted"), route.Get("shed"), gate.Get("refused"))
	})
}
