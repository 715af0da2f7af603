package jobqueue

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

func TestReportDeadLetters_RecordsOneEventPerMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		journal := event.NewJournal("a")
		q := &Queue{name: "q", monitor: monitor{events: journal}}
		for second := range int64(200) {
			q.reportDeadLetters(max(min(100-second, 1), 0), second) // One in each of the first hundred.
			time.Sleep(time.Second)
		}
		var counts []any
		for _, e := range journal.Events() {
			counts = append(counts, e.Details["count"])
		}
		assert.Equal(t, []any{int64(1), int64(60), int64(39)}, counts)
	})
}
