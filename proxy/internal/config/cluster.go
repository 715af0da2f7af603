package config

import (
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // A static binary may run where there is no zone database.

	"github.com/tidegate/tidegate/internal/redisconn"
)

// Cluster is the [cluster] table.
type Cluster struct {
	// Redis is the URL of the Redis server, Sentinel or Redis Cluster that the nodes share.
	Redis redisconn.URL `toml:"redis" required:""`
	// Name is the cluster's name, which separates its keys from those of other clusters on the same Redis.
	Name Name `toml:"name" required:""`
	// Node is this node's unique name. The default is the host name and the first listener's port.
	Node string `toml:"node"`
	// Heartbeat is the interval between this node's heartbeats.
	Heartbeat time.Duration `toml:"heartbeat" default:"1s" min:"100ms" max:"1m"`
	// Timezone is the IANA time zone in which daily request counts reset, such as "Europe/Paris".
	Timezone Timezone `toml:"timezone" default:"UTC"`
}

// A Timezone is a time zone, configured by its IANA name.
type Timezone struct {
	*time.Location
}

// UnmarshalText parses an IANA time zone name.
func (z *Timezone) UnmarshalText(text []byte) (err error) {
	z.Location, err = time.LoadLocation(string(text))
	if err != nil {
		return errors.New(`expected an IANA time zone, such as "UTC" or "Europe/Paris"`)
	}
	return nil
}

// A RedisURL is a Redis URL, or "cluster" for the URL in [cluster]. It is
// formatted without credentials.
type RedisURL struct {
	redisconn.URL
	IsCluster bool
}

// UnmarshalText parses a URL or the word "cluster".
func (u *RedisURL) UnmarshalText(text []byte) error {
	u.IsCluster = strings.EqualFold(string(text), "cluster")
	if u.IsCluster {
		return nil
	}
	return u.URL.UnmarshalText(text)
}

// PushSource holds the keys of a gauge with source = "push".
type PushSource struct {
	// Combine is the function that aggregates the fresh values of all senders.
	Combine string `toml:"combine" default:"max" enum:"max,min,sum,mean"`
}
