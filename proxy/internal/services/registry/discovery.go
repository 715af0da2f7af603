package registry

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/platform/dnscache"
	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
)

// dnsRefreshInterval is how long the addresses of an instance's host name are cached.
const dnsRefreshInterval = 5 * time.Second

// A Discovery derives upstream servers from one application's instances. It is not safe
// for concurrent use.
type Discovery struct {
	registry    *Registry
	application string

	// The inputs from which servers was built.
	endpoints  map[string]endpoint // By instance ID.
	lastPass   int                 // The latest reconcile pass that endpoints reflects.
	settings   *settings
	dns        *dnscache.Cache
	resolvedAt time.Time

	servers      []url.URL
	rejectionErr error
}

type endpoint struct {
	scheme, host string
	port         int
}

// NewDiscovery returns a discovery without servers.
func (r *Registry) NewDiscovery(application string) *Discovery {
	dns := &dnscache.Cache{Resolver: net.DefaultResolver, Timeout: 2 * time.Second, MaxConcurrentLookups: 32}
	return &Discovery{registry: r, application: application, endpoints: map[string]endpoint{}, dns: dns}
}

// Update returns the servers, and whether they have changed: the instances that are UP,
// or were UP when the store became unreachable. servers is nil until there has been one.
// rejectionErr, if not nil, explains why an instance was excluded.
func (d *Discovery) Update(ctx context.Context) (servers []url.URL, hasChanged bool, rejectionErr error) {
	settings, isStale := d.registry.settings.Load(), time.Since(d.resolvedAt) >= dnsRefreshInterval
	haveEndpointsChanged := d.updateEndpoints()
	if !haveEndpointsChanged && settings == d.settings && !isStale {
		return d.servers, false, d.rejectionErr
	}
	d.resolveHosts(ctx, isStale)
	d.settings, d.rejectionErr = settings, nil
	for _, e := range d.endpoints {
		if server, err := d.buildServerURL(e); err == nil {
			servers = append(servers, server)
		} else {
			d.rejectionErr = err
		}
	}
	slices.SortFunc(servers, func(a, b url.URL) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Scheme, b.Scheme)) })
	servers = slices.Compact(servers)
	if !slices.Equal(servers, d.servers) {
		d.servers, hasChanged = append([]url.URL{}, servers...), true
	}
	return d.servers, hasChanged, d.rejectionErr
}

// updateEndpoints applies the instances' changes since lastPass, and reports whether any endpoint changed.
func (d *Discovery) updateEndpoints() (hasChanged bool) {
	r := d.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	instances, previousCount := r.getInstancesOf(d.application), len(d.endpoints)
	if r.lastRemovalPass > d.lastPass {
		maps.DeleteFunc(d.endpoints, func(id string, _ endpoint) bool { return instances[id] == nil })
		hasChanged = len(d.endpoints) < previousCount
	}
	for id, t := range instances {
		if t.lastPass <= d.lastPass {
			continue
		}
		old, wasIncluded := d.endpoints[id]
		if (t.Status == Up || t.isUnverified && wasIncluded) && t.Host != "" && t.Port != 0 {
			d.endpoints[id] = endpoint{t.scheme, t.Host, t.Port}
		} else {
			delete(d.endpoints, id)
		}
		hasChanged = hasChanged || d.endpoints[id] != old
	}
	d.lastPass = r.passNumber
	return hasChanged
}

// buildServerURL checks e against the allowlist. For http the URL has the checked IP address,
// which prevents DNS rebinding. For https it keeps the host name, which the certificate verifies.
func (d *Discovery) buildServerURL(e endpoint) (url.URL, error) {
	addresses, host := d.dns.Get(e.host), e.host
	if len(addresses) == 0 {
		return url.URL{}, &net.DNSError{Name: e.host, Err: "no IP address resolved"}
	}
	if e.scheme == "http" {
		addresses = addresses[:1] // IPv4, if there is one.
		host = addresses[0].String()
	}
	for _, address := range addresses {
		if err := d.settings.allowlist.CheckAddress(address); err != nil {
			return url.URL{}, err
		}
	}
	return url.URL{Scheme: e.scheme, Host: net.JoinHostPort(host, strconv.Itoa(e.port))}, nil
}

// resolveHosts looks up the endpoints' hosts: all of them if isStale, and otherwise only the new ones.
func (d *Discovery) resolveHosts(ctx context.Context, isStale bool) {
	var hosts []string
	for _, e := range d.endpoints {
		hosts = append(hosts, e.host)
	}
	if isStale {
		d.dns.Refresh(ctx, hosts)
		d.resolvedAt = time.Now()
	} else {
		d.dns.AddMissing(ctx, hosts)
	}
}

// Run calls setServers whenever the application's servers change, until ctx is done. It
// logs rejected instances at most once a minute.
func (d *Discovery) Run(ctx context.Context, setServers func([]url.URL), log *slog.Logger) {
	var lastWarning time.Time
	periodic.RunImmediately(ctx, ReconcileInterval, func() {
		servers, hasChanged, err := d.Update(ctx)
		if hasChanged {
			setServers(servers)
		}
		if err != nil && time.Since(lastWarning) > time.Minute {
			lastWarning = time.Now()
			log.Warn("an instance gets no traffic", "error", err)
		}
	})
}
