package jobqueue

import (
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/bodybuffer"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/problem"
	"github.com/tidegate/tidegate/proxy/internal/platform/membudget"
)

// maxBuffered is how many bytes a node holds for one queue in each direction:
// of requests until they are stored, and of large results until they are sent.
const maxBuffered = 256 << 20

// copyCount is how many copies of a body or a result exist while it is encoded and sent.
const copyCount = 2

// A reservation counts one request's share of maxBuffered and of the memory budget.
type reservation struct {
	total  *atomic.Int64
	bytes  int64
	memory membudget.Reservation
}

func newReservation(total *atomic.Int64, ex *exchange.Exchange) reservation {
	return reservation{total: total, memory: ex.Memory.NewSibling()}
}

// tryGrow reserves size more bytes, and reports whether both limits hold. Call release in either case.
func (r *reservation) tryGrow(size int) bool {
	r.bytes += int64(size)
	return r.total.Add(int64(size)) <= maxBuffered && r.memory.TryGrow(copyCount*int64(size))
}

func (r *reservation) release() {
	r.total.Add(-r.bytes)
	r.bytes = 0
	r.memory.Release()
}

// readBody returns a request's body of at most limit bytes. It counts toward maxBuffered only once it is
// complete, so that stalled uploads do not block other jobs.
func (r *reservation) readBody(ex *exchange.Exchange, limit int64) ([]byte, error) {
	if ex.Body == nil {
		return nil, nil
	}
	if ex.BodyLength > limit {
		return nil, newBodyTooLargeError(limit)
	}
	body, err := bodybuffer.ReadAll(ex, limit+1)
	switch {
	case err != nil:
		return nil, err
	case int64(len(body)) > limit:
		return nil, newBodyTooLargeError(limit)
	case !r.tryGrow(len(body)):
		return nil, pendingFull
	}
	return body, nil
}

func newBodyTooLargeError(limit int64) error {
	return problem.NewRequestError(http.StatusRequestEntityTooLarge, fmt.Sprintf("The body is larger than %d bytes.", limit))
}
