package limiter

import (
	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/adaptive"
	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/endpoint"
)

// A latency above maxDuration seconds, or a rate above maxRate per second, is corrupt.
const maxDuration, maxRate = 86_400, 1e9

// A Profile is what a limiter has measured of one endpoint.
type Profile struct {
	Template endpoint.Template `json:"template"`
	adaptive.Profile
}

// isValidDuration is false for NaN, like isValidRate.
func isValidDuration(seconds float64) bool { return seconds > 0 && seconds <= maxDuration }

func isValidRate(perSecond float64) bool { return perSecond >= 0 && perSecond <= maxRate }

func isValidProfile(p adaptive.Profile) bool {
	return isValidDuration(p.Baseline) && isValidDuration(p.TimeScale) && isValidRate(p.Throughput) && isValidRate(p.Capacity)
}

// GetProfiles returns the valid profiles, to be stored across a restart.
func (l *Limiter) GetProfiles() (profiles []Profile) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.classes {
		if isValidProfile(c.Profile) && c.Throughput+c.Capacity > 0 {
			profiles = append(profiles, Profile{c.template, c.Profile})
		}
	}
	return profiles
}

// RestoreProfiles applies profiles to the endpoints that have no baseline yet. It
// sets no limit, and the first samples replace a baseline that is out of date.
func (l *Limiter) RestoreProfiles(profiles []Profile) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range profiles {
		if !isValidProfile(p.Profile) {
			continue
		}
		if c := l.classifier.Insert(p.Template); c != nil && c.Baseline == 0 {
			c.Profile = p.Profile
		}
	}
}
