package plugin

import "unsafe"

// The host's functions, which docs/abi.md specifies.

//go:wasmimport tidegate use_frame
func importUseFrame(frame unsafe.Pointer, size int32)

//go:wasmimport tidegate subscribe
func importSubscribe(callbacks int32)

//go:wasmimport tidegate tick_every
func importTickEvery(period int64)

//go:wasmimport tidegate gauge_count
func importGaugeCount() int32

//go:wasmimport tidegate use_gauge
//go:noescape
func importUseGauge(name string) int32

//go:wasmimport tidegate use_output
//go:noescape
func importUseOutput(name string) int32

//go:wasmimport tidegate use_cell
//go:noescape
func importUseCell(name string) int32

//go:wasmimport tidegate config_require
//go:noescape
func importConfigRequire(key string)

//go:wasmimport tidegate config_number
//go:noescape
func importConfigNumber(key string, fallback float64) float64

//go:wasmimport tidegate config_duration
//go:noescape
func importConfigDuration(key string, fallback int64) int64

//go:wasmimport tidegate config_bool
//go:noescape
func importConfigBool(key string, fallback bool) bool

//go:wasmimport tidegate config_text
//go:noescape
func importConfigText(key string, buffer *byte, capacity int32) int32

//go:wasmimport tidegate config_choice
//go:noescape
func importConfigChoice(key, words string) int32

//go:wasmimport tidegate config_child
//go:noescape
func importConfigChild(key string, index int32, buffer *byte, capacity int32) int32

//go:wasmimport tidegate config_reject
//go:noescape
func importConfigReject(key, message string)

//go:wasmimport tidegate want_text
//go:noescape
func importWantText(name string) int32

//go:wasmimport tidegate request_text
//go:noescape
func importRequestText(name string, buffer *byte, capacity int32) int32

//go:wasmimport tidegate set_field
//go:noescape
func importSetField(name, value string)

//go:wasmimport tidegate remove_field
//go:noescape
func importRemoveField(name string)

//go:wasmimport tidegate add_refusal_field
//go:noescape
func importAddRefusalField(name, value string)

//go:wasmimport tidegate set_priority
func importSetPriority(priority int32)

//go:wasmimport tidegate set_tenant
//go:noescape
func importSetTenant(tenant string)

//go:wasmimport tidegate publish
func importPublish(output int32, value float64)

//go:wasmimport tidegate shared_get
//go:noescape
func importSharedGet(key string, buffer *byte, capacity int32) int32

//go:wasmimport tidegate shared_set
//go:noescape
func importSharedSet(key, value string, ttl int64) bool

//go:wasmimport tidegate shared_add
//go:noescape
func importSharedAdd(key string, delta, ttl int64) int64

//go:wasmimport tidegate shared_delete
//go:noescape
func importSharedDelete(key string)

//go:wasmimport tidegate define_metric
//go:noescape
func importDefineMetric(kind int32, name string) int32

//go:wasmimport tidegate record
func importRecord(metric int32, value float64)

//go:wasmimport tidegate log
//go:noescape
func importLog(level int32, message string)

//go:wasmimport tidegate request_text_at
//go:noescape
func importRequestTextAt(name string, index int32, buffer *byte, capacity int32) int32

//go:wasmimport tidegate get_saturation
//go:noescape
func importGetSaturation(upstream string) float64

//go:wasmimport tidegate charge_quota
//go:noescape
func importChargeQuota(key string, limit, period, burst, cost int64, result *[3]int64) bool

//go:wasmimport tidegate add_response_field
//go:noescape
func importAddResponseField(name, value string)

//go:wasmimport tidegate set_refusal_body
//go:noescape
func importSetRefusalBody(contentType, body string)

//go:wasmimport tidegate set_cost
func importSetCost(cost int32)

//go:wasmimport tidegate set_upstream
//go:noescape
func importSetUpstream(name string) bool

//go:wasmimport tidegate get_wall_time
func importGetWallTime() int64
