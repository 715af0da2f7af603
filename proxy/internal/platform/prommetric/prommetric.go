// Package prommetric builds the constant metrics that Prometheus collectors emit.
package prommetric

import "github.com/prometheus/client_golang/prometheus"

// NewGauge returns a gauge sample.
func NewGauge(desc *prometheus.Desc, value float64, labelValues ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labelValues...)
}

// NewBool returns a gauge sample that is 1 if value is true, and otherwise 0.
func NewBool(desc *prometheus.Desc, value bool, labelValues ...string) prometheus.Metric {
	if value {
		return NewGauge(desc, 1, labelValues...)
	}
	return NewGauge(desc, 0, labelValues...)
}

// NewCounter returns a counter sample.
func NewCounter(desc *prometheus.Desc, value float64, labelValues ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.CounterValue, value, labelValues...)
}
