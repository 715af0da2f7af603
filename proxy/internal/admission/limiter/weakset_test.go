package limiter

import (
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
)

func TestWeakSet_DropsOnlyUnreachableLimiters(t *testing.T) {
	var set WeakSet
	reachable := new(Limiter)
	set.Add(reachable, new(Limiter))
	runtime.GC()
	set.Add(reachable)
	assert.Equal(t, map[weak.Pointer[Limiter]]struct{}{weak.Make(reachable): {}}, set.members)
}
