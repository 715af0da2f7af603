package nodetest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/lockedfile"
	"github.com/stretchr/testify/require"
)

// FindModuleRoot returns the directory of the module.
func FindModuleRoot(t testing.TB) string {
	t.Helper()
	directory, err := findRootOnce()
	require.NoError(t, err)
	return directory
}

var findRootOnce = sync.OnceValues(func() (string, error) {
	output, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(output))), err
})

// BuildBinary returns the path of a current tidegate binary, which has the race
// detector if the test has.
func BuildBinary(t testing.TB) string {
	t.Helper()
	path, err := buildBinaryOnce()
	require.NoError(t, err)
	return path
}

// buildBinaryOnce builds into .build, where go leaves an up-to-date file as it is, so
// that all test packages share one link.
var buildBinaryOnce = sync.OnceValues(func() (string, error) {
	directory, err := findRootOnce()
	if err != nil {
		return "", err
	}
	path, args := filepath.Join(directory, ".build", "plain", "tidegate"), []string{"build"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		path, args = filepath.Join(directory, ".build", "race", "tidegate"), append(args, "-race")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	unlock, err := lockedfile.MutexAt(path + ".lock").Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	build := exec.Command("go", append(args, "-buildvcs=false", "-o", path, ".")...)
	build.Dir = directory
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build tidegate: %w\n%s", err, output)
	}
	return path, nil
})

// NewCommand prepares a run of the binary. Its cache, which holds compiled plugins,
// is shared among tests, and apart from the user's.
func NewCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return NewCommandFor(t, BuildBinary(t), args...)
}

// NewCommandFor is NewCommand for the given binary, such as that of BuildReleased.
func NewCommandFor(t testing.TB, binary string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "TIDEGATE_CACHE="+filepath.Join(FindModuleRoot(t), ".build", "cache"))
	return cmd
}
