package nodetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/lockedfile"
	"github.com/stretchr/testify/require"
)

// releasedCommit is the latest release, which must run beside this code.
const releasedCommit = "1f700e5"

// BuildReleased returns the path of a tidegate binary of the latest release. It
// builds it from git history into .build, unless it is there already.
func BuildReleased(t testing.TB) string {
	t.Helper()
	directory := filepath.Join(FindModuleRoot(t), ".build", "released-"+releasedCommit)
	require.NoError(t, os.MkdirAll(directory, 0o755))
	unlock, err := lockedfile.MutexAt(directory + ".lock").Lock()
	require.NoError(t, err)
	defer unlock()
	path, archive := filepath.Join(directory, "tidegate"), filepath.Join(t.TempDir(), "source.tar")
	if _, err := os.Stat(path); err == nil {
		return path
	}
	for _, args := range [][]string{
		{"git", "-C", FindModuleRoot(t), "archive", "--output", archive, releasedCommit},
		{"tar", "-xf", archive},
		{"go", "build", "-buildvcs=false", "-o", path, "."},
	} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = directory
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s: %s", cmd, output)
	}
	return path
}
