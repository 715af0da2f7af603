package config

import "time"

// NodeApplication is the application name under which the cluster's own nodes are registered.
const NodeApplication = "tidegate"

// Registry is the [registry] table.
type Registry struct {
	// Allow lists the addresses and CIDR ranges at which instances may be polled or sent traffic. Link-local addresses are
	// never allowed.
	Allow []Network `toml:"allow" default:"127.0.0.0/8,::1/128,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,fc00::/7"`
	// HealthInterval is the interval between health checks of a registered instance.
	HealthInterval time.Duration `toml:"health_every" default:"10s" min:"50ms" max:"1h"`
	// HealthTimeout is the timeout of one health check.
	HealthTimeout time.Duration `toml:"health_timeout" default:"5s" min:"10ms" max:"1m"`
	// EvictAfter is how long an OFFLINE instance stays listed before it is removed.
	EvictAfter time.Duration `toml:"evict_after" default:"10m" min:"100ms" max:"7d"`
	// MaxInstances is the maximum number of instances, not counting the cluster's nodes.
	MaxInstances int `toml:"max_instances" default:"10000" min:"1" max:"100000"`

	// JMXWrite lists the applications whose JMX attributes may be written and whose JMX operations may be invoked. This
	// access can execute code in them.
	JMXWrite []string `toml:"jmx_write"`

	// ClientTLS applies to instances that register with https URLs.
	ClientTLS
}

// validate shadows the promoted ClientTLS.validate, which already runs for the embedded struct.
func (*Registry) validate(section) {}

// UpstreamDiscovery holds an upstream's service discovery keys.
type UpstreamDiscovery struct {
	// Discover enables service discovery: it names the application whose UP instances are the servers. `servers` applies
	// until the first instance is found.
	Discover string `toml:"discover"`
}

func (d *UpstreamDiscovery) validate(s section) {
	if s.Has("discover") && (d.Discover == "" || d.Discover == NodeApplication) {
		s.Reject("discover", "found %q; expected the application name of a registered service", d.Discover)
	}
}

// InstancesSource holds the keys of a gauge that aggregates a metric over registered instances.
type InstancesSource struct {
	// Application is the application whose instances are aggregated. "tidegate" selects the cluster's nodes.
	Application string `toml:"application" required:""`
	// InstanceMetric is the name of a metric that the instances report, or of a gauge of the nodes. Without it, the gauge is
	// the number of UP instances.
	InstanceMetric string `toml:"figure"`
	// Aggregate is the function that aggregates `figure` over the UP instances.
	Aggregate string `toml:"combine" default:"sum" enum:"sum,max,min,mean"`
}

func (i *InstancesSource) validate(s section) {
	if i.Application == NodeApplication && i.InstanceMetric != "" {
		s.referenceGauge("figure", i.InstanceMetric)
		if i.InstanceMetric == s.name() {
			s.Reject("figure", "found %q, which is this gauge; expected a gauge that each node measures", i.InstanceMetric)
		}
	}
	if i.InstanceMetric == "" && s.Has("combine") {
		s.Reject("combine", "applies only with figure; add figure, or remove this key to count instances")
	}
}
