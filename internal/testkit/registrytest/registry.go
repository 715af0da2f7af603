// Package registrytest runs the CNCF Distribution registry on loopback.
package registrytest

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/tidegate/tidegate/internal/testkit"
)

// A Registry is a registry process that serves plain HTTP.
type Registry struct {
	*testkit.Process
	Address string

	directory string
}

// Start returns a registry that is ready. Unless password is empty, it requires the login that WriteDockerConfig stores.
func Start(t testing.TB, password string) *Registry {
	t.Helper()
	r := &Registry{Address: testkit.ReserveAddress(t), directory: t.TempDir()}
	settings := fmt.Sprintf("version: 0.1\nhttp: {addr: %q}\nstorage: {filesystem: {rootdirectory: %q}}\n", r.Address, r.directory)
	if password != "" {
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		require.NoError(t, err)
		passwordFile := filepath.Join(r.directory, "htpasswd")
		require.NoError(t, os.WriteFile(passwordFile, append([]byte("user:"), hash...), 0o600))
		settings += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", passwordFile)
	}
	file := filepath.Join(r.directory, "config.yml")
	require.NoError(t, os.WriteFile(file, []byte(settings), 0o600))
	r.Process = testkit.StartProcess(t, exec.Command(testkit.RequireProgram(t, "docker-registry"), "serve", file))
	r.WaitUntilReady("the registry listens", func() bool { return testkit.IsListening(r.Address) })
	return r
}

// WriteDockerConfig writes what `docker login` would, and returns the directory for $DOCKER_CONFIG.
func (r *Registry) WriteDockerConfig(t testing.TB, password string) string {
	t.Helper()
	directory := t.TempDir()
	text := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.Address, base64.StdEncoding.EncodeToString([]byte("user:"+password)))
	require.NoError(t, os.WriteFile(filepath.Join(directory, "config.json"), []byte(text), 0o600))
	return directory
}

// LocateBlob returns the file in which the registry stores the layer or manifest with digest.
func (r *Registry) LocateBlob(digest string) string {
	digits := strings.TrimPrefix(digest, "sha256:")
	return filepath.Join(r.directory, "docker/registry/v2/blobs/sha256", digits[:2], digits, "data")
}
