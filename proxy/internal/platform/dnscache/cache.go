// Package dnscache keeps the addresses of a changing set of hosts. A failed lookup
// keeps the previous addresses, so that a DNS outage does not remove working servers.
package dnscache

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// A Resolver looks up host names, as net.Resolver does.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A Cache maps hosts to addresses. Get may be called at any time; calls of Refresh and AddMissing must not overlap.
type Cache struct {
	Resolver Resolver
	Timeout  time.Duration // Of all the lookups of one call.
	// MaxConcurrentLookups bounds the sockets of one call; 0 means no limit. With a limit, hosts
	// whose lookups hang can use up the Timeout of the others.
	MaxConcurrentLookups int
	// OnChange, if not nil, is called when the addresses of host change (err is nil) or its
	// lookups begin to fail. Calls may be concurrent, and hold no lock.
	OnChange func(host string, err error)

	mu      sync.Mutex
	entries map[string]entry
}

type entry struct {
	addresses []netip.Addr
	isFailing bool
}

// Get returns the last known addresses of host, sorted with IPv4 first. The caller must not modify them.
func (c *Cache) Get(host string) []netip.Addr {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[host].addresses
}

// Refresh looks up all of hosts, and removes every other host. An IP address resolves to itself.
func (c *Cache) Refresh(ctx context.Context, hosts []string) {
	c.setHosts(hosts)
	c.lookUpAll(ctx, slices.Compact(slices.Sorted(slices.Values(hosts))))
}

// AddMissing is Refresh, except that it looks up only the hosts that are new.
func (c *Cache) AddMissing(ctx context.Context, hosts []string) { c.lookUpAll(ctx, c.setHosts(hosts)) }

// setHosts replaces the set of hosts, and returns those that are new.
func (c *Cache) setHosts(hosts []string) (added []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entries := make(map[string]entry, len(hosts))
	for _, host := range hosts {
		previous, wasListed := c.entries[host]
		if _, isDuplicate := entries[host]; !wasListed && !isDuplicate {
			added = append(added, host)
		}
		entries[host] = previous
	}
	c.entries = entries
	return added
}

// lookUpAll stores each result as it arrives, unless ctx has been canceled.
func (c *Cache) lookUpAll(ctx context.Context, hosts []string) {
	lookupCtx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var lookups errgroup.Group
	lookups.SetLimit(cmp.Or(c.MaxConcurrentLookups, -1))
	for _, host := range hosts {
		if address, err := netip.ParseAddr(host); err == nil {
			c.storeResult(host, []netip.Addr{address}, nil)
			continue
		}
		lookups.Go(func() error {
			if addresses, err := c.Resolver.LookupNetIP(lookupCtx, "ip", host); ctx.Err() == nil {
				c.storeResult(host, addresses, err)
			}
			return nil
		})
	}
	_ = lookups.Wait() // No lookup returns an error.
}

func (c *Cache) storeResult(host string, addresses []netip.Addr, err error) {
	for i := range addresses {
		addresses[i] = addresses[i].Unmap()
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	c.mu.Lock()
	previous := c.entries[host]
	hasChanged := !slices.Equal(addresses, previous.addresses)
	if err != nil {
		addresses, hasChanged = previous.addresses, !previous.isFailing
	}
	c.entries[host] = entry{addresses, err != nil}
	c.mu.Unlock()
	if hasChanged && c.OnChange != nil {
		c.OnChange(host, err)
	}
}
