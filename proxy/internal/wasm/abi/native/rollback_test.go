package native

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

func TestRollback_RestoresLastWorkingVersion(t *testing.T) {
	first, second := newGuestSpec(t, returnAdmit, "", ""), newGuestSpec(t, "nop"+returnAdmit, "", "")
	bad, alsoBad, partlyBad := newGuestSpec(t, "unreachable", "", ""), newGuestSpec(t, "nop unreachable", "", ""), newGuestSpec(t, trapsOnMarkedPath, "", "")
	type deployment struct {
		spec         host.Spec
		requestCount int
		idleTime     time.Duration
	}
	for name, c := range map[string]struct {
		deployments []deployment // After first.
		expected    host.Spec
	}{
		"bad build with two requests":           {[]deployment{{bad, 2, 0}, {alsoBad, 0, 0}}, first},
		"bad build without requests":            {[]deployment{{bad, 0, 0}, {alsoBad, 0, 0}}, first},
		"bad build idle for an hour":            {[]deployment{{bad, 0, time.Hour}}, first},
		"two idle bad builds":                   {[]deployment{{bad, 2, time.Hour}, {alsoBad, 0, time.Hour}}, first},
		"bad build after a rollback":            {[]deployment{{bad, 20, time.Second}, {alsoBad, 0, 0}}, first},
		"good build within its rollback window": {[]deployment{{second, 3, 0}, {bad, 2, 0}, {alsoBad, 0, 0}}, second},
		"good build past its rollback window":   {[]deployment{{second, 20, time.Hour}, {bad, 0, 0}}, second},
		"good build without requests":           {[]deployment{{second, 0, 0}, {bad, 0, 0}}, first},
		"fallback that fails in turn":           {[]deployment{{partlyBad, 3, 0}, {bad, 0, 0}}, first},
		"manual revert, then a bad build":       {[]deployment{{second, 3, 0}, {bad, 2, 0}, {second, 0, 0}, {alsoBad, 0, 0}}, second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHarness(t).install(first)
				sendRequests := func(path string, count int) {
					for range count {
						h.decidePath(path)
						synctest.Wait()
					}
				}
				for _, d := range c.deployments {
					h.install(d.spec)
					sendRequests("/ok", d.requestCount)
					time.Sleep(d.idleTime)
				}
				sendRequests("/x", 20)
				assert.Equal(t, c.expected.Module.Digest, h.Status().SHA256)
				assert.Equal(t, c.deployments[len(c.deployments)-1].spec.Module.Digest, h.Status().RejectedSHA256)
				assert.Zero(t, h.decidePath("/ok"))
				time.Sleep(time.Hour) // Lets the pools' goroutines end.
			})
		})
	}
}
