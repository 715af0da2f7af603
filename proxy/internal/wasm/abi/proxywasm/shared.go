package proxywasm

import (
	"bytes"
	"errors"
	"math"

	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

func (w *worker) getShared(args []uint64) status {
	key := w.instance.Bytes(args[0], args[1])
	value, version := w.env.SharedStore.Get(key, nil, monotime.Now())
	if own, found := w.dryRunWrites[string(key)]; found {
		value, version = own, version+1
	}
	if version == 0 {
		return statusNotFound
	}
	w.put32(args[4], version)
	return w.copyToGuest(value, args[2], args[3])
}

func (w *worker) setShared(args []uint64) status {
	key, value := w.instance.Bytes(args[0], args[1]), w.instance.Bytes(args[2], args[3])
	if w.isDryRun {
		return w.setDryRunShared(key, value)
	}
	switch err := w.env.SharedStore.Set(key, value, uint32(args[4]), 0, monotime.Now()); {
	case errors.Is(err, host.ErrConflict):
		return statusCASMismatch
	case err != nil:
		return statusInternalFailure
	}
	return statusOK
}

// setDryRunShared stores value for the current callback only, because a guest may retry
// until it reads its own write. The gate's shared key limits the total size, as for real writes.
func (w *worker) setDryRunShared(key, value []byte) status {
	const entryOverhead = 64
	size := w.dryRunBytes + entryOverhead + len(key) + len(value)
	if old, found := w.dryRunWrites[string(key)]; found {
		size = w.dryRunBytes + len(value) - len(old)
	}
	if int64(size) > int64(w.env.Shared) {
		return statusInternalFailure
	}
	if w.dryRunWrites == nil {
		w.dryRunWrites = map[string][]byte{}
	}
	w.dryRunWrites[string(key)] = bytes.Clone(value)
	w.dryRunBytes = size
	return statusOK
}

// metricKinds maps the ABI's counter, gauge and histogram types to the host's.
var metricKinds = [...]host.MetricKind{host.Counter, host.Level, host.Summary}

// discardedMetricID stands for any metric that could not be defined. The SDKs panic on
// an error status, and plugins build names from requests, so an error would fail requests.
const discardedMetricID = math.MaxInt32

func (w *worker) defineMetric(args []uint64) status {
	kind := uint32(args[0])
	if kind >= uint32(len(metricKinds)) {
		return statusBadArgument
	}
	id, err := w.env.Metrics.Define(metricKinds[kind], string(w.instance.Bytes(args[1], args[2])))
	if err != nil {
		w.env.ReportUnsupported("a metric beyond the limits on count and name; its values are discarded")
		id = discardedMetricID
	}
	w.put32(args[3], uint32(id))
	return statusOK
}

func withMetric(f func(w *worker, m *host.Metric, arg uint64) status) hostFunc {
	return func(w *worker, args []uint64) status {
		if uint32(args[0]) == discardedMetricID {
			return f(w, host.NewDetachedMetric(), args[1])
		}
		if m := w.env.Metrics.Get(uint32(args[0])); m != nil {
			return f(w, m, args[1])
		}
		return statusNotFound
	}
}

func (w *worker) getMetric(m *host.Metric, toValue uint64) status {
	return w.put64(toValue, uint64(int64(m.Value())))
}

func (w *worker) recordMetric(m *host.Metric, value uint64) status {
	if !w.isDryRun {
		m.Record(float64(int64(value)))
	}
	return statusOK
}

func (w *worker) incrementMetric(m *host.Metric, arg uint64) status {
	switch delta := int64(arg); {
	case m.Kind() == host.Summary || m.Kind() == host.Counter && delta < 0:
		return statusBadArgument
	case !w.isDryRun:
		m.Add(float64(delta))
	}
	return statusOK
}
