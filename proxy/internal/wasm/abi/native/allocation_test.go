//go:build !race

package native

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDecide_AllocatesNothingForEffects(t *testing.T) {
	h, ex := newHarness(t).install(newGuestSpec(t, usesEveryEffect, effectImports, "")), newSplitExchange()
	ex.GrowArena(1 << 20) // A pooled exchange reuses its arena.
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		ex.ResponseHeaders = ex.ResponseHeaders[:0]
		h.Decide(ex)
	}))
	assert.Zero(t, h.Status().Failures)
}
