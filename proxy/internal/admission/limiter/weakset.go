package limiter

import (
	"maps"
	"sync"
	"weak"
)

// A WeakSet tracks limiters without keeping them alive. A limiter that a reload removed
// stays in the set for as long as a request can wait in it. The zero value is empty,
// and it is safe for concurrent use.
type WeakSet struct {
	mu      sync.Mutex
	members map[weak.Pointer[Limiter]]struct{}
}

// Add inserts limiters, and deletes the entries of those that were garbage-collected.
func (s *WeakSet) Add(limiters ...*Limiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil {
		s.members = map[weak.Pointer[Limiter]]struct{}{}
	}
	maps.DeleteFunc(s.members, func(member weak.Pointer[Limiter], _ struct{}) bool { return member.Value() == nil })
	for _, l := range limiters {
		s.members[weak.Make(l)] = struct{}{}
	}
}

// RefuseWaiters calls RefuseWaiters on every limiter in the set.
func (s *WeakSet) RefuseWaiters() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for member := range s.members {
		if l := member.Value(); l != nil {
			l.RefuseWaiters()
		}
	}
}
