package host

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/platform/atomicfile"
)

// A History is the rollback state of a plugin that survives a restart.
type History struct {
	Fallbacks []Fallback // Newest first.
	Rejected  *Rejection // Nil unless the configured version was rolled back.
}

// A Rejection identifies a version that was rolled back.
type Rejection struct {
	SHA256     string `json:"sha256"`
	KeysSHA256 string `json:"keys_sha256"` // Of the gate's configuration.
}

func newRejection(spec Spec) *Rejection {
	return &Rejection{spec.Module.Digest, computeSettingsDigest(spec.Plugin)}
}

// An ArchivedVersion is the stored form of a Fallback.
type ArchivedVersion struct {
	SHA256          string  `json:"sha256"`
	Document        string  `json:"document"`
	MaxFailureShare float64 `json:"max_failure_share"`
}

type archivedHistory struct {
	Versions []ArchivedVersion `json:"versions"`
	Rejected *Rejection        `json:"rejected,omitempty"`
}

// An Archive stores the History of one gate in the user's cache directory:
//
//	rollback/HASH/config                the configuration file's path, of which HASH is the digest
//	rollback/HASH/GATE.KIND/history.json
//	rollback/HASH/GATE.KIND/DIGEST.wasm
//
// A nil Archive stores nothing. Write errors are only logged, since a read-only file system must not stop a node.
type Archive struct {
	configFile, directory string
	log                   *slog.Logger
}

const (
	configPathFile = "config"
	historyFile    = "history.json"
	moduleSuffix   = ".wasm"
)

// NewArchive returns the archive of a gate, or nil if the user has no cache
// directory. Filters have their own, since they cannot replace native plugins.
func NewArchive(configFile, gate string, isFilter bool, log *slog.Logger) *Archive {
	configFile, directory, err := locateArchives(configFile)
	if err != nil {
		return nil
	}
	kind := ".native"
	if isFilter {
		kind = ".filter"
	}
	return &Archive{configFile, filepath.Join(directory, gate+kind), log.With("gate", gate)}
}

// locateArchives returns the absolute path of configFile and the directory of its gates' archives.
func locateArchives(configFile string) (absolutePath, directory string, err error) {
	cacheDirectory, cacheErr := config.CacheDir()
	absolutePath, pathErr := filepath.Abs(configFile)
	directory = filepath.Join(cacheDirectory, "rollback", computeDigest([]byte(absolutePath))[:32])
	return absolutePath, directory, errors.Join(cacheErr, pathErr)
}

// PruneArchives removes the archives of configFile's gates other than those
// listed, and all archives of configuration files that no longer exist.
func PruneArchives(configFile string, gates []string) {
	_, directory, err := locateArchives(configFile)
	if err != nil {
		return
	}
	removeEntries(directory, func(name string) bool {
		return name != configPathFile && !slices.Contains(gates, strings.TrimSuffix(name, filepath.Ext(name)))
	})
	root := filepath.Dir(directory)
	removeEntries(root, func(name string) bool {
		path, readErr := os.ReadFile(filepath.Join(root, name, configPathFile))
		_, statErr := os.Stat(string(path))
		return readErr == nil && errors.Is(statErr, fs.ErrNotExist)
	})
}

// removeEntries ignores errors: what remains is removed by a later call.
func removeEntries(directory string, shouldRemove func(name string) bool) {
	entries, _ := os.ReadDir(directory)
	for _, entry := range entries {
		if shouldRemove(entry.Name()) {
			_ = os.RemoveAll(filepath.Join(directory, entry.Name()))
		}
	}
}

// StoreModule stores a module's code, unless code is nil.
func (a *Archive) StoreModule(digest string, code []byte) {
	if a == nil || code == nil {
		return
	}
	if _, err := a.ReadModule(digest); err != nil {
		a.writeFile(digest+moduleSuffix, code)
	}
}

// ReadModule returns stored code, verified against its digest.
func (a *Archive) ReadModule(digest string) ([]byte, error) {
	return ReadFile(filepath.Join(a.directory, digest+moduleSuffix), config.Digest(digest))
}

// ReadHistory returns the stored history, which is empty if it is missing or corrupt.
func (a *Archive) ReadHistory() ([]ArchivedVersion, *Rejection) {
	if a == nil {
		return nil, nil
	}
	var stored archivedHistory
	content, err := os.ReadFile(filepath.Join(a.directory, historyFile))
	if err != nil || json.Unmarshal(content, &stored) != nil {
		return nil, nil
	}
	return stored.Versions, stored.Rejected
}

func (a *Archive) hasHistory() bool {
	versions, _ := a.ReadHistory()
	return len(versions) > 0
}

func (a *Archive) saveHistory(history History) {
	if a == nil {
		return
	}
	stored := archivedHistory{Rejected: history.Rejected}
	for _, f := range history.Fallbacks {
		stored.Versions = append(stored.Versions, ArchivedVersion{f.Spec.Module.Digest, f.Spec.Document, f.MaxFailureShare})
	}
	content, _ := json.Marshal(stored) // Strings and finite numbers always encode.
	a.writeFile(historyFile, content)
}

// pruneModules removes the modules other than configuredDigest that the history does not name.
func (a *Archive) pruneModules(configuredDigest string) {
	if a == nil {
		return
	}
	versions, _ := a.ReadHistory()
	removeEntries(a.directory, func(name string) bool {
		digest, isModule := strings.CutSuffix(name, moduleSuffix)
		isInHistory := slices.ContainsFunc(versions, func(v ArchivedVersion) bool { return v.SHA256 == digest })
		return isModule && digest != configuredDigest && !isInHistory
	})
}

func (a *Archive) writeFile(name string, content []byte) {
	err := os.MkdirAll(a.directory, 0o700) // A configuration's text may contain secrets.
	if err == nil {
		err = errors.Join(
			atomicfile.Write(filepath.Join(filepath.Dir(a.directory), configPathFile), []byte(a.configFile), 0o600),
			atomicfile.Write(filepath.Join(a.directory, name), content, 0o600))
	}
	if err != nil {
		a.log.Warn("cannot store the plugin's rollback state, so a restart loses it; set TIDEGATE_CACHE to a writable directory", "error", err)
	}
}
