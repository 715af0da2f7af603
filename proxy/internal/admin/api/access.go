package api

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/platform/atomicfile"
)

// Tokens are the secrets that grant access. An empty one grants nothing.
type Tokens struct {
	Admin, Service string
}

// An accessLevel is what an endpoint requires or a token grants. Each level includes the lower ones.
type accessLevel int

const (
	accessPublic  accessLevel = iota
	accessService             // Either token.
	accessAdmin
)

func (a *API) authorize(w http.ResponseWriter, r *http.Request, required accessLevel) error {
	if required == accessPublic {
		return nil
	}
	// A browser resends Basic credentials with cross-site requests, which would allow CSRF.
	if err := a.origins.Check(r); err != nil {
		return newProblem(http.StatusForbidden, "cross-origin requests cannot make changes")
	}
	switch granted := a.tokens.getAccessLevel(r); {
	case granted == accessPublic:
		w.Header().Set("WWW-Authenticate", `Bearer realm="tidegate"`)
		return newProblem(http.StatusUnauthorized, "send the token as Authorization: Bearer, or as the password of Basic")
	case granted < required:
		return newProblem(http.StatusForbidden, "the service token may only register, send heartbeats and push gauges")
	}
	return nil
}

func (t Tokens) getAccessLevel(r *http.Request) accessLevel {
	_, presented, _ := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		presented = token
	}
	presented = strings.TrimSpace(presented)
	matches := func(token string) bool {
		return token != "" && subtle.ConstantTimeCompare([]byte(presented), []byte(token)) == 1
	}
	switch {
	case matches(t.Admin):
		return accessAdmin
	case matches(t.Service):
		return accessService
	}
	return accessPublic
}

// getTokenPath returns the file in which the node at an admin address stores its generated token.
func getTokenPath(address string) (string, error) {
	directory, err := config.CacheDir()
	return filepath.Join(directory, "tokens", url.QueryEscape(address)), err
}

// LoadToken returns the token that this user's node at the address generated.
func LoadToken(address string) (string, error) {
	path, err := getTokenPath(address)
	if err != nil {
		return "", err
	}
	token, err := os.ReadFile(path)
	return strings.TrimSpace(string(token)), err
}

// LoadOrGenerateToken returns the token from an earlier run, so that an open
// dashboard survives a restart, or else a new one.
func LoadOrGenerateToken(address string) string {
	if token, err := LoadToken(address); err == nil && token != "" {
		return token
	}
	return rand.Text()
}

// SaveToken writes token for LoadToken, to a file that only this user can read, and
// returns the file's path.
func SaveToken(address, token string) (string, error) {
	path, err := getTokenPath(address)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, atomicfile.Write(path, []byte(token+"\n"), 0o600) // os.WriteFile would keep an existing file's permissions.
}
