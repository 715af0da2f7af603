package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/internal/testkit/scenario"
)

// The plot's area in pixels, the rate at its top, and the seconds per data point.
const (
	plotLeft, plotRight, plotTop, plotBottom = 56, 640, 64, 300
	plotMaxRate, plotStep                    = 1400, 0.5
)

var plotSeries = map[string]struct{ label, color string }{
	"incident/workers-triple": {"Tidegate, defaults", "#0969da"},
	"haproxy/workers-triple":  {"HAProxy, tuned", "#bc4c00"},
	"nginx/workers-triple":    {"nginx, defaults", "#6e7781"},
}

// plotOverload draws the goodput of trials whose workers triple, for the README.
// It draws nothing unless all of plotLines have results.
func plotOverload(t testing.TB, trials []*trial) {
	trials = slices.DeleteFunc(slices.Clone(trials), func(tr *trial) bool {
		_, isPlotted := plotSeries[tr.name]
		return !isPlotted || len(tr.run.Proxied) == 0
	})
	if len(trials) < len(plotSeries) {
		return
	}
	s := trials[0].scenario
	seconds, changed, finalCapacity := s.Until, s.Changes[0].At, float64(s.Changes[0].Workers)/s.Shape.Latency
	x := func(now float64) float64 { return plotLeft + (plotRight-plotLeft)*now/seconds }
	y := func(rate float64) float64 { return plotBottom - (plotBottom-plotTop)*rate/plotMaxRate }
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	drawText := func(x, y float64, style, label string) {
		draw(`<text x="%.0f" y="%.0f" %s>%s</text>`, x, y, style, label)
	}

	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 790 336" font-family="sans-serif" font-size="13" fill="#424a53">`)
	draw(`<rect width="790" height="336" rx="6" fill="#fff"/>`)
	drawText(plotLeft, 26, `font-size="15" font-weight="bold"`, "Requests answered within their deadline, each second")
	for rate := 0.0; rate < plotMaxRate; rate += 400 {
		draw(`<path d="M%d %.0fH%d" stroke="#e6eaef"/>`, plotLeft, y(rate), plotRight)
		drawText(plotLeft-8, y(rate)+4, `text-anchor="end"`, fmt.Sprint(rate))
	}
	for now := 0.0; now <= seconds; now += 2 {
		drawText(x(now), plotBottom+20, `text-anchor="middle"`, fmt.Sprint(now, " s"))
	}
	drawMarker := func(now float64, label string) {
		draw(`<path d="M%.0f %dV%d" stroke="#afb8c1"/>`, x(now), plotTop-18, plotBottom)
		drawText(x(now)+6, plotTop-6, "", label)
	}
	drawMarker(standardOnset, "2,000 requests a second")
	drawMarker(changed, "the service's workers triple")
	draw(`<path d="M%d %.0fH%.0fV%.0fH%d" fill="none" stroke="#24292f" stroke-dasharray="3 4"/>`,
		plotLeft, y(s.Shape.GetCapacity()), x(changed), y(finalCapacity), plotRight)
	drawText(x(changed)-6, y(finalCapacity)+16, `text-anchor="end"`, "capacity")

	for _, tr := range trials {
		line, points, rate := plotSeries[tr.name], "", 0.0
		for now := 0.0; now < seconds; now += plotStep {
			rate = getResponseRate(tr.run.Proxied, now, now+plotStep)
			points += fmt.Sprintf("%.0f,%.0f ", x(now+plotStep/2), y(rate))
		}
		draw(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2.5" stroke-linejoin="round"/>`, points, line.color)
		drawText(plotRight+8, y(rate)+4, `font-weight="bold" fill="`+line.color+`"`, line.label)
	}
	draw(`</svg>`)
	require.NoError(t, os.WriteFile(filepath.Join(nodetest.FindModuleRoot(t), "docs", "overload.svg"), []byte(svg.String()), 0o644))
}

// getResponseRate returns the responses per second that arrived in time between from and until.
func getResponseRate(results []scenario.Result, from, until float64) (rate float64) {
	for _, r := range results {
		if r.Outcome == scenario.Completed && r.Ended >= from && r.Ended < until {
			rate += 1 / (until - from)
		}
	}
	return rate
}
