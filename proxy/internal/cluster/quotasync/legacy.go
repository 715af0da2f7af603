package quotasync

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter/quota"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

const (
	// legacyTable has a record for each topic and node, with the key "TOPIC NODE".
	legacyTable      = "shares"
	legacyPoolPrefix = "limit:"
	// bridgedRecordTTL outlasts the replacement of a leader.
	bridgedRecordTTL = 3 * time.Second
)

// A legacyRecord is a value in legacyTable. Its report has the JSON members of a
// quota.LimitReport except the limit, or is a quota.RateReport.
type legacyRecord struct {
	IsActive  bool            `json:"active"`
	IsBridged bool            `json:"bridged,omitempty"` // Written by a legacyBridge.
	Report    json.RawMessage `json:"report"`
}

// A legacyBridge shares fixed limits and rates with nodes of the previous release,
// during a rolling upgrade. Each of those reads all nodes' reports from legacyTable
// and computes its own share. The leader adds their reports to its groups, and
// writes the other nodes' reports for as long as they are present.
type legacyBridge struct {
	participants map[string]*participant // By record key.
	expiryTimes  map[string]time.Time    // By the store's clock.
	cursor       store.Cursor
	hasRead      bool

	changedAt, failedAt monotime.Instant
	nextIdleSync        monotime.Instant
}

// isDue reports whether syncRecords has work.
func (b *legacyBridge) isDue(now monotime.Instant) bool {
	return len(b.participants) > 0 || now >= b.nextIdleSync
}

func (b *legacyBridge) syncRecords(ctx context.Context, clusterStore store.Store, groups map[string]*group) {
	now := monotime.Now()
	includeIdle := now >= b.nextIdleSync || now.Sub(b.changedAt) < activeTimeout
	changes, err := clusterStore.Sync(ctx, store.Table{Name: legacyTable}, b.cursor, buildLegacyRecords(now, groups, includeIdle)...)
	if err != nil {
		b.cursor, b.failedAt = store.Cursor{}, now
		return
	}
	if !b.hasRead {
		b.participants, b.expiryTimes, b.hasRead = map[string]*participant{}, map[string]time.Time{}, true
	}
	b.cursor = changes.Cursor
	if includeIdle {
		b.nextIdleSync = now.Add(heartbeatInterval - syncInterval)
	}
	for _, record := range changes.Records {
		b.readRecord(now, record)
	}
	// A Redis at maxmemory rejects the legacy nodes' writes too, but they keep their shares.
	for key, expiresAt := range b.expiryTimes {
		if !changes.Now.Before(expiresAt) && now.Sub(b.failedAt) > recoveryDelay {
			delete(b.participants, key)
			delete(b.expiryTimes, key)
			b.changedAt = now
		}
	}
}

func (b *legacyBridge) readRecord(now monotime.Instant, stored store.Record) {
	record, ok := decodeJSON[legacyRecord](stored.Value)
	if !ok || record.IsBridged {
		return
	}
	p := b.participants[stored.Key]
	if p == nil {
		topic, node, _ := strings.Cut(stored.Key, " ")
		if name, isPool := strings.CutPrefix(topic, legacyPoolPrefix); isPool {
			topic = PoolPrefix + name
		}
		p = &participant{node: node, topic: topic, isLegacy: true}
		b.participants[stored.Key], b.changedAt = p, now
	}
	if record.IsActive || !bytes.Equal(p.report, record.Report) {
		p.activeUntil = now.Add(activeTimeout)
	}
	p.report, b.expiryTimes[stored.Key] = record.Report, stored.ExpiresAt()
}

// buildLegacyRecords returns the reports of this release's nodes, for each topic
// that a legacy node has.
func buildLegacyRecords(now monotime.Instant, groups map[string]*group, includeIdle bool) (records []store.Record) {
	for _, g := range groups {
		if !includeIdle && now >= g.activeUntil {
			continue
		}
		for topic := range findLegacyTopics(g) {
			for _, p := range g.participants {
				if p.isLegacy || strings.HasPrefix(p.topic, PoolPrefix) && !hasFixedLimit(p) {
					continue
				}
				value := encodeJSON(legacyRecord{IsActive: now < p.activeUntil, IsBridged: true, Report: p.report})
				records = append(records, store.Record{Key: topic + " " + p.node, Value: value, TTL: bridgedRecordTTL})
			}
		}
	}
	return records
}

// findLegacyTopics returns the names under which legacy nodes know a group.
func findLegacyTopics(g *group) map[string]bool {
	topics := map[string]bool{}
	for _, p := range g.participants {
		if name, isPool := strings.CutPrefix(p.topic, PoolPrefix); p.isLegacy && isPool {
			topics[legacyPoolPrefix+name] = true
		} else if p.isLegacy {
			topics[p.topic] = true
		}
	}
	return topics
}

func hasFixedLimit(p *participant) bool {
	report, _ := decodeJSON[quota.LimitReport](p.report)
	return report.Limit > 0
}
