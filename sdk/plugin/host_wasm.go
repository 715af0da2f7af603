package plugin

import (
	"strings"
	"time"
	"unsafe"
)

// host calls the node's ABI functions. testhost.go has the implementation for native builds.
type host struct {
	frameTexts []string // The names of the texts that frames include, indexed by slot.
}

const (
	maxFrameTexts = 32
	textAbsent    = -1
)

// readText returns the header or request part called name. The first use of a name
// calls the host and subscribes to the text, so later requests read it from f.
func (h *host) readText(f *frame, name string) (string, bool) {
	for slot, slotName := range h.frameTexts {
		if slotName != name {
			continue
		}
		if slot < int(f.texts.count) {
			entry := (*[2]int32)(f.entry(f.texts, int32(slot)))
			if address, length := uintptr(uint32(entry[0])), entry[1]; length >= 0 {
				return unsafe.String((*byte)(unsafe.Add(unsafe.Pointer(f), address-uintptr(unsafe.Pointer(f)))), length), true
			} else if length == textAbsent {
				return "", false
			}
		}
		return requestText(name)
	}
	if len(h.frameTexts) < maxFrameTexts && int(importWantText(name)) == len(h.frameTexts) {
		h.frameTexts = append(h.frameTexts, strings.Clone(name))
	}
	return requestText(name)
}

func requestText(name string) (string, bool) {
	return fetch(func(buffer *byte, capacity int32) int32 { return importRequestText(name, buffer, capacity) })
}

// fetch reads a string through get, a host function that copies up to capacity bytes and returns the full
// length, or a negative one if there is no value. It loops because a shared value can grow between calls.
func fetch(get func(buffer *byte, capacity int32) int32) (string, bool) {
	for capacity := int32(32); ; {
		buffer := make([]byte, capacity)
		length := get(&buffer[0], capacity)
		if length <= capacity {
			return unsafe.String(&buffer[0], max(length, 0)), length >= 0
		}
		capacity = length
	}
}

func (*host) configText(key string) (string, bool) {
	return fetch(func(buffer *byte, capacity int32) int32 { return importConfigText(key, buffer, capacity) })
}

func (*host) configChild(key string, index int32) (string, bool) {
	return fetch(func(buffer *byte, capacity int32) int32 { return importConfigChild(key, index, buffer, capacity) })
}

func (*host) sharedGet(key string) (string, bool) {
	return fetch(func(buffer *byte, capacity int32) int32 { return importSharedGet(key, buffer, capacity) })
}

func (*host) readTextAt(name string, index int32) (string, bool) {
	return fetch(func(buffer *byte, capacity int32) int32 { return importRequestTextAt(name, index, buffer, capacity) })
}

func (*host) chargeQuota(q Quota, key string, cost int64) Balance {
	var result [3]int64
	isAllowed := importChargeQuota(key, q.Limit, int64(q.Period), q.Burst, cost, &result)
	return Balance{IsAllowed: isAllowed, Remaining: result[0], Reset: time.Duration(result[1]), RetryAfter: time.Duration(result[2])}
}

func (*host) getWallTime() time.Time                  { return time.Unix(0, importGetWallTime()) }
func (*host) getSaturation(upstream string) float64   { return importGetSaturation(upstream) }
func (*host) addResponseField(name, value string)     { importAddResponseField(name, value) }
func (*host) setRefusalBody(contentType, body string) { importSetRefusalBody(contentType, body) }
func (*host) setCost(cost int32)                      { importSetCost(cost) }
func (*host) setUpstream(name string) bool            { return importSetUpstream(name) }

func (*host) gaugeCount() int32           { return importGaugeCount() }
func (*host) useGauge(name string) int32  { return importUseGauge(name) }
func (*host) useOutput(name string) int32 { return importUseOutput(name) }
func (*host) useCell(name string) int32   { return importUseCell(name) }
func (*host) configRequire(key string)    { importConfigRequire(key) }
func (*host) configNumber(key string, fallback float64) float64 {
	return importConfigNumber(key, fallback)
}
func (*host) configDuration(key string, fallback int64) int64 {
	return importConfigDuration(key, fallback)
}
func (*host) configBool(key string, fallback bool) bool    { return importConfigBool(key, fallback) }
func (*host) configChoice(key, words string) int32         { return importConfigChoice(key, words) }
func (*host) configReject(key, message string)             { importConfigReject(key, message) }
func (*host) setField(name, value string)                  { importSetField(name, value) }
func (*host) removeField(name string)                      { importRemoveField(name) }
func (*host) addRefusalField(name, value string)           { importAddRefusalField(name, value) }
func (*host) setPriority(priority int32)                   { importSetPriority(priority) }
func (*host) setTenant(tenant string)                      { importSetTenant(tenant) }
func (*host) publish(output int32, value float64)          { importPublish(output, value) }
func (*host) sharedSet(key, value string, ttl int64) bool  { return importSharedSet(key, value, ttl) }
func (*host) sharedAdd(key string, delta, ttl int64) int64 { return importSharedAdd(key, delta, ttl) }
func (*host) sharedDelete(key string)                      { importSharedDelete(key) }
func (*host) defineMetric(kind int32, name string) int32   { return importDefineMetric(kind, name) }
func (*host) record(metric int32, value float64)           { importRecord(metric, value) }
func (*host) log(level int32, message string)              { importLog(level, message) }
