package host

import (
	"log/slog"
	"slices"
	"sync"
)

// The limits of the list of unsupported features, whose texts can come from a guest.
const maxUnsupportedFeatures, maxFeatureSize = 32, 256

// A featureList holds the distinct features that a program asked for and did not get.
type featureList struct {
	mu       sync.Mutex
	features []string
}

// ReportUnsupported records that the guest asked for feature, which the host or the gate's configuration
// lacks. The first report of each feature is logged as a warning, and Status lists them all.
func (e *Env) ReportUnsupported(feature string) {
	if len(feature) > maxFeatureSize {
		feature = SanitizeText([]byte(feature), maxFeatureSize)
	}
	if isNew := e.unsupported.add(feature); isNew {
		e.plugin.log.enqueue(logLine{slog.LevelWarn, "the plugin asked for something that is unavailable", feature})
	}
}

func (l *featureList) add(feature string) (isNew bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.features) == maxUnsupportedFeatures || slices.Contains(l.features, feature) {
		return false
	}
	l.features = append(l.features, feature)
	return true
}

func (l *featureList) list() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.features)
}
