package tlscert

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidegate/tidegate/internal/tlsfile"
)

var expiryDesc = prometheus.NewDesc("tidegate_certificate_expiry_timestamp_seconds",
	"Unix time at which the certificate in use expires, or 0 while an ACME host has none.", []string{"subject"}, nil)

// A Source holds a certificate in use. Its content is nil if it has none yet.
type Source interface{ Content() *tlsfile.Content }

// A Collector exports the earliest expiry for each subject: a file or a host name.
type Collector map[string][]Source

// Describe implements prometheus.Collector.
func (Collector) Describe(descs chan<- *prometheus.Desc) { descs <- expiryDesc }

// Collect implements prometheus.Collector.
func (c Collector) Collect(metrics chan<- prometheus.Metric) {
	for subject, sources := range c {
		expiries := make([]int64, len(sources))
		for i, source := range sources {
			if content := source.Content(); content != nil {
				expiries[i] = content.NotAfter.Unix()
			}
		}
		metrics <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(slices.Min(expiries)), subject)
	}
}
