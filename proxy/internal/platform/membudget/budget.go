// Package membudget shares a fixed number of bytes among accounts, without locks and
// without fixed partitions.
//
// It uses dynamic thresholds (Choudhury and Hahne, 1998): an account may hold a
// multiple of the bytes that are still free. One busy account can thus use most of
// the budget, while any number of busy accounts leave some of it for the next.
package membudget

import "sync/atomic"

const (
	// maxShareRatio is how many bytes an account may hold for each free byte. A
	// single account stops at 8/9 of the ceiling.
	maxShareRatio = 8
	// pressureRatio is the same for GetPressure: 2/3 of the ceiling.
	pressureRatio = 2
)

// A Budget is a capacity in bytes. It is safe for concurrent use.
type Budget struct {
	capacity, used atomic.Int64
}

// SetCapacity changes the capacity. Existing reservations stay valid.
func (b *Budget) SetCapacity(bytes int64) { b.capacity.Store(bytes) }

// Capacity returns the capacity in bytes.
func (b *Budget) Capacity() int64 { return b.capacity.Load() }

// Used returns the bytes that all reservations hold.
func (b *Budget) Used() int64 { return b.used.Load() }

// NewAccount returns an empty account that may hold up to maxShare of the capacity, a
// fraction from 0 to 1. It needs no closing.
func (b *Budget) NewAccount(maxShare float64) *Account {
	return &Account{budget: b, maxShare: maxShare}
}

// An Account is one consumer of a budget. It is safe for concurrent use. A nil
// account has no limit.
type Account struct {
	budget   *Budget
	maxShare float64
	used     atomic.Int64
}

// NewReservation returns an empty reservation that can grow while the budget's use
// stays below ceiling, a fraction of its capacity from 0 to 1.
func (a *Account) NewReservation(ceiling float64) Reservation {
	return Reservation{account: a, Ceiling: ceiling}
}

// A Reservation is the bytes that one request or connection holds. One goroutine
// uses it at a time. The zero value has no limit.
type Reservation struct {
	Ceiling float64 // See NewReservation.
	account *Account
	size    int64
}

// NewSibling returns an empty reservation with the same account and ceiling.
func (r *Reservation) NewSibling() Reservation { return r.account.NewReservation(r.Ceiling) }

// Size returns the bytes that the reservation holds.
func (r *Reservation) Size() int64 { return r.size }

// Grow adds bytes, which may be negative, whatever the budget's use.
func (r *Reservation) Grow(bytes int64) {
	r.size += bytes
	if r.account != nil && bytes != 0 {
		r.account.used.Add(bytes)
		r.account.budget.used.Add(bytes)
	}
}

// TryGrow adds bytes and returns true, unless the budget's use would then exceed the
// threshold.
func (r *Reservation) TryGrow(bytes int64) bool {
	r.Grow(bytes) // First, so that concurrent calls see each other.
	if r.GetUsage(0).IsExceeded() {
		r.Grow(-bytes)
		return false
	}
	return true
}

// Usage is the budget's use and a threshold for it, in bytes.
type Usage struct{ Used, Threshold int64 }

// IsExceeded reports whether the use is past the threshold.
func (u Usage) IsExceeded() bool { return u.Used > u.Threshold }

// GetUsage returns what TryGrow would find for extraBytes. The threshold leaves r's own
// size free, so that large reservations are refused before small ones.
func (r *Reservation) GetUsage(extraBytes int64) Usage { return r.getUsage(extraBytes, maxShareRatio) }

// GetPressure is GetUsage with the lower threshold above which the account should release idle bytes.
func (r *Reservation) GetPressure() Usage { return r.getUsage(0, pressureRatio) }

func (r *Reservation) getUsage(extraBytes, shareRatio int64) Usage {
	a := r.account
	if a == nil {
		return Usage{}
	}
	capacity, used, accountUsed := float64(a.budget.Capacity()), a.budget.Used()+extraBytes, a.used.Load()+extraBytes
	dynamicThreshold := int64(r.Ceiling*capacity) - accountUsed/shareRatio - (r.size + extraBytes)
	return Usage{used, min(dynamicThreshold, used-accountUsed+int64(a.maxShare*capacity))}
}

// Release returns all bytes to the budget. The reservation can grow again.
func (r *Reservation) Release() { r.Grow(-r.size) }
