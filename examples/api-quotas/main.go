// Command api-quotas is a plugin that gives each API key the quota of its customer's plan, across all nodes.
package main

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"github.com/tidegate/tidegate/sdk/plugin"
)

func init() { plugin.Register(configure) }

// main never runs.
func main() {}

type customer struct {
	name  string
	quota plugin.Quota
}

// A customerTable is keyed by the SHA-256 digest of an API key, so the configuration holds no secret.
type customerTable map[[sha256.Size]byte]customer

func configure(c *plugin.Config) plugin.Policy {
	c.Require("plans", "customers")
	return plugin.Policy{Decide: readCustomers(c, readPlans(c)).decide}
}

func readPlans(c *plugin.Config) map[string]plugin.Quota {
	plans := map[string]plugin.Quota{}
	for _, name := range c.Keys("plans") {
		key := "plans." + name
		quota := plugin.Quota{Limit: int64(c.Number(key+".limit", 0)), Period: c.Duration(key+".period", time.Second)}
		if quota.Limit < 1 || quota.Limit > 1e15 || quota.Period < time.Millisecond {
			c.Reject(key, fmt.Sprintf("found %d per %v; expected a limit from 1 to 1e15 and a period of at least 1ms", quota.Limit, quota.Period))
		}
		plans[name] = quota
	}
	return plans
}

func readCustomers(c *plugin.Config, plans map[string]plugin.Quota) customerTable {
	customers := customerTable{}
	for _, name := range c.Keys("customers") {
		planKey, digestKey := "customers."+name+".plan", "customers."+name+".key_sha256"
		plan := c.Text(planKey, "")
		quota, isPlanKnown := plans[plan]
		digest, err := hex.DecodeString(c.Text(digestKey, ""))
		switch {
		case !isPlanKnown:
			c.Reject(planKey, fmt.Sprintf("found %q; expected a name under plans", plan))
		case err != nil || len(digest) != sha256.Size:
			c.Reject(digestKey, "expected the 64 hexadecimal digits that sha256sum prints")
		case customers[[sha256.Size]byte(digest)].name != "":
			c.Reject(digestKey, "another customer has the same key; expected a unique one")
		default:
			customers[[sha256.Size]byte(digest)] = customer{name, quota}
		}
	}
	return customers
}

func (customers customerTable) decide(r *plugin.Request) plugin.Verdict {
	caller, isKnown := customers[sha256.Sum256([]byte(r.Field("X-API-Key")))]
	if !isKnown {
		r.AddRefusalField("WWW-Authenticate", "ApiKey")
		r.SetRefusalBody("application/json", `{"error":"send a valid X-API-Key header"}`)
		return plugin.Shed("unknown API key").WithStatus(401)
	}
	r.SetTenant(caller.name) // For fair queuing and the access log.
	balance := r.ChargeQuota(caller.quota, caller.name, 1)
	resetSeconds := int64((balance.Reset + time.Second - 1) / time.Second)
	r.AddResponseField("X-RateLimit-Limit", strconv.FormatInt(caller.quota.Limit, 10))
	r.AddResponseField("X-RateLimit-Remaining", strconv.FormatInt(balance.Remaining, 10))
	r.AddResponseField("X-RateLimit-Reset", strconv.FormatInt(resetSeconds, 10))
	if !balance.IsAllowed {
		r.SetRefusalBody("application/json", `{"error":"quota exceeded"}`)
		return plugin.Shed("quota exceeded").WithStatus(429).WithRetryAfter(balance.RetryAfter)
	}
	r.RemoveField("X-API-Key")
	r.SetField("X-Customer", caller.name)
	return plugin.Admit()
}
