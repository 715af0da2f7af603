// Package filewatch detects changes of files by polling, which follows replaced
// symlinks and works on every file system.
package filewatch

import (
	"context"
	"maps"
	"os"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
)

const pollInterval = 200 * time.Millisecond

// A Snapshot maps paths to their os.Stat results, which are nil after an error.
type Snapshot map[string]os.FileInfo

// Add records the current state of path, unless s has it already. Call it before
// reading the file, so that no change is missed.
func (s Snapshot) Add(path string) {
	if s[path] == nil {
		s[path], _ = os.Stat(path)
	}
}

// Watch calls onChange each time the files differ from baseline, or from their state at
// the previous call, and have then been unchanged for one poll. onChange may add paths
// to its argument. Watch returns when ctx is done.
func Watch(ctx context.Context, baseline Snapshot, onChange func(watched Snapshot)) {
	previous := baseline
	periodic.Run(ctx, pollInterval, func() {
		current := Snapshot{}
		for path := range previous {
			current.Add(path)
		}
		if maps.EqualFunc(current, previous, isUnchanged) && !maps.EqualFunc(current, baseline, isUnchanged) {
			onChange(current)
			baseline = current
		}
		previous = current
	})
}

func isUnchanged(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
