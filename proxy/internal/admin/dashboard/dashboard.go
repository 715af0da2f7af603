// Package dashboard serves the web UI: static files, built from the
// TypeScript in web/, that call the admin API by relative URLs.
package dashboard

import (
	"cmp"
	"embed"
	"io/fs"
	"net/http"
)

//go:generate sh -c "cd web && npm ci --silent --ignore-scripts && npm run --silent build"

//go:embed assets
var files embed.FS

// contentSecurityPolicy restricts the dashboard to its own origin.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// Serve responds with the asset in the path value "file", or with index.html if that
// is empty. If the asset does not exist, it returns false without writing a response.
func Serve(w http.ResponseWriter, r *http.Request) (found bool) {
	w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
	w.Header().Set("Referrer-Policy", "no-referrer")
	name := "assets/" + cmp.Or(r.PathValue("file"), "index.html")
	if _, err := fs.Stat(files, name); err != nil {
		return false
	}
	http.ServeFileFS(w, r, files, name)
	return true
}
