package membudget

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func newBudget(capacity int64) *Budget {
	b := new(Budget)
	b.SetCapacity(capacity)
	return b
}

// fillAccount reserves single bytes until one is refused, and returns their count.
func fillAccount(a *Account, ceiling float64) (byteCount int) {
	for r := a.NewReservation(ceiling); r.TryGrow(1); r = r.NewSibling() {
		byteCount++
	}
	return byteCount
}

func TestBudget_FullAccountsLeaveCapacityForAnother(t *testing.T) {
	b := newBudget(9000)
	assert.InDelta(t, 8000, fillAccount(b.NewAccount(1), 1), 2)
	assert.InDelta(t, 889, fillAccount(b.NewAccount(1), 1), 2)
	assert.InDelta(t, 99, fillAccount(b.NewAccount(1), 1), 2)
}

func TestBudget_LowerCeilingIsRefusedFirst(t *testing.T) {
	b := newBudget(9000)
	filled := b.NewAccount(1)
	fillAccount(filled, 0.8)
	assert.Zero(t, fillAccount(b.NewAccount(1), 0.65))
	assert.Positive(t, fillAccount(filled, 0.9))
}

func TestBudget_AccountStopsAtMaxShare(t *testing.T) {
	assert.Equal(t, 500, fillAccount(newBudget(1000).NewAccount(0.5), 1))
}

func TestReservation_LargeOneIsRefusedBeforeSmallOne(t *testing.T) {
	large := newBudget(9000).NewAccount(1).NewReservation(1)
	for large.TryGrow(1) {
		require.LessOrEqual(t, large.Size(), int64(9000))
	}
	small := large.NewSibling()
	assert.True(t, large.GetPressure().IsExceeded())
	assert.True(t, small.TryGrow(1000))
}

func TestBudget_UseIsTheSumOfReservationsAndWithinCapacity(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBudget(10_000)
		accounts := [...]*Account{b.NewAccount(1), b.NewAccount(0.5)}
		var reservations [8]Reservation
		for i := range reservations {
			reservations[i] = accounts[i%2].NewReservation(rapid.Float64Range(0, 1).Draw(t, "ceiling"))
		}
		for range 50 {
			r := &reservations[rapid.IntRange(0, len(reservations)-1).Draw(t, "index")]
			if size := rapid.Int64Range(0, 3000).Draw(t, "size"); size == 0 {
				r.Release()
			} else {
				expected := !r.GetUsage(size).IsExceeded()
				require.Equal(t, expected, r.TryGrow(size))
			}
			var sum int64
			for _, r := range reservations {
				sum += r.Size()
			}
			require.Equal(t, sum, b.Used())
			require.LessOrEqual(t, sum, b.Capacity())
		}
	})
}
