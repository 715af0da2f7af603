package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
)

const streamBatchSize = 1000

// popScript removes the oldest ARGV[1] entries of a stream, and returns pairs of entry ID and JSON.
var popScript = redis.NewScript(`
local reply = {}
for _, entry in ipairs(redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', ARGV[1])) do
	reply[#reply + 1] = entry[1]
	reply[#reply + 1] = entry[2][2]
end
if #reply > 0 then redis.call('XTRIM', KEYS[1], 'MAXLEN', redis.call('XLEN', KEYS[1]) - #reply / 2) end
return reply`)

// ConsumeHeartbeatStream records the heartbeats that services add to a Redis stream, until
// ctx ends. Each entry is consumed by one node, which replicates it to the others.
func (r *Registry) ConsumeHeartbeatStream(ctx context.Context, client redis.Scripter, stream string) {
	var lastWarningAt time.Time
	periodic.RunImmediately(ctx, ReconcileInterval, func() {
		for hasMore := true; hasMore && ctx.Err() == nil; {
			callCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), store.Timeout)
			reply, _ := popScript.Run(callCtx, client, []string{stream}, streamBatchSize).StringSlice() // SyncStatus reports outages.
			cancel()
			for i := 0; i+1 < len(reply); i += 2 {
				if err := r.recordStreamEntry(reply[i], reply[i+1]); err != nil && time.Since(lastWarningAt) > time.Minute {
					lastWarningAt = time.Now()
					message := fmt.Sprintf("A heartbeat in Redis was ignored: %.300v.", err)
					r.journal.Record(event.Event{Kind: event.HeartbeatRejected, Subject: stream, Message: message})
				}
			}
			hasMore = len(reply) == 2*streamBatchSize
		}
	})
}

// recordStreamEntry records one heartbeat. Its timestamp is entryID's milliseconds, by Redis's
// clock, plus the sequence number as microseconds, which preserves the order.
func (r *Registry) recordStreamEntry(entryID, encoded string) error {
	var milliseconds, sequence int64
	if _, err := fmt.Sscanf(entryID, "%d-%d", &milliseconds, &sequence); err != nil {
		return err
	}
	var h Heartbeat
	if err := json.Unmarshal([]byte(encoded), &h); err != nil {
		return err
	}
	_, err := r.recordHeartbeatAt(h, time.UnixMicro(milliseconds*1000+min(sequence, 999)))
	return err
}
