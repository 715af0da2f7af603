package redisconn

// Keys names the keys of one cluster. Its value is the cluster's name.
type Keys string

// Key returns tidegate:v1:{CLUSTER:PART}:NAME. The keys of one part share a slot
// of Redis Cluster, so one script may use them together.
func (k Keys) Key(part, name string) string {
	return "tidegate:v1:{" + string(k) + ":" + part + "}:" + name
}

// HeartbeatStream returns the key of the stream to which services add their heartbeats.
func (k Keys) HeartbeatStream() string { return k.Key("instances", "inbox") }
