// Package jvmtest runs Jolokia and Tomcat in a real JVM for tests.
package jvmtest

import (
	_ "embed"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

//go:embed JolokiaHost.java
var hostSource []byte

const (
	// Threads is the size of Tomcat's pool.
	Threads = 20
	// Processor names an MBean with the writable attribute Backlog, at first 7,
	// and the operation add(int).
	Processor = "demo:type=Servlet,name=Processor"
)

// jars are as Debian's libjolokia-core-java, libjson-simple-java and
// libtomcat10-embed-java install them.
var jars = []string{"jolokia-core", "json-simple", "tomcat10-embed-core"}

// A Host is a JVM that ends with the test.
type Host struct {
	*testkit.Process

	Jolokia string // The URL of an agent that responds even if Tomcat's pool is exhausted.
	Tomcat  string // Tomcat's URL. /jolokia is an agent too, and /hold blocks a thread.

	t testing.TB
}

// Start returns a host that is ready.
func Start(t testing.TB) *Host {
	t.Helper()
	directory, agent, tomcat := t.TempDir(), testkit.ReserveAddress(t), testkit.ReserveAddress(t)
	require.NoError(t, os.WriteFile(filepath.Join(directory, "JolokiaHost.java"), hostSource, 0o600))
	var classPath []string
	for _, jar := range jars {
		path := "/usr/share/java/" + jar + ".jar"
		require.FileExists(t, path, "`make test` installs it")
		classPath = append(classPath, path)
	}
	_, agentPort, _ := net.SplitHostPort(agent)
	_, tomcatPort, _ := net.SplitHostPort(tomcat)
	cmd := exec.Command(testkit.RequireProgram(t, "java"), "-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Dsun.net.httpserver.nodelay=true", "-cp", strings.Join(classPath, ":"), "JolokiaHost.java", agentPort, tomcatPort, strconv.Itoa(Threads))
	cmd.Dir = directory
	h := &Host{Process: testkit.StartProcess(t, cmd), Jolokia: "http://" + agent + "/jolokia", Tomcat: "http://" + tomcat, t: t}
	h.WaitUntilReady("the JVM is ready", func() bool { return strings.Contains(h.Output(), "the host is ready") })
	return h
}

// Release lets requestCount requests for /hold finish.
func (h *Host) Release(requestCount int) {
	h.t.Helper()
	response, err := http.Get(fmt.Sprint(strings.TrimSuffix(h.Jolokia, "jolokia"), "release?", requestCount))
	require.NoError(h.t, err)
	require.NoError(h.t, response.Body.Close())
}
