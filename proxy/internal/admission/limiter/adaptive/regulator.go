package adaptive

import "slices"

// A Regulator decides which of an upstream's endpoints are limited, and which of
// them share a limit. The zero value has no endpoints.
type Regulator struct {
	Endpoints []*Endpoint
	Groups    []*Group
	// upstream aggregates all endpoints, to detect an overload too small in each of them.
	upstream Endpoint
}

// Add adds an endpoint that has had no request.
func (r *Regulator) Add(e *Endpoint) {
	e.upstream = &r.upstream
	r.Endpoints = append(r.Endpoints, e)
}

// Update detects saturation and adjusts the limits. Call it every few milliseconds
// while requests arrive or wait. now is monotonic time, and wallTime is Unix time.
func (r *Regulator) Update(now, wallTime float64) {
	saturation := r.detect(now)
	var draining *Group
	if index := slices.IndexFunc(r.Groups, func(g *Group) bool { return g.State == Draining }); index >= 0 {
		draining = r.Groups[index]
	} else if saturation.reason != "" {
		draining = r.addGroup(now, wallTime, Draining, saturation)
	}
	// The endpoints that are overdue while a backlog drains get one limit. Those
	// that do not share the bottleneck are removed later.
	for _, e := range r.Endpoints {
		switch found := e.evidence; {
		case found.reason == ReasonNoResponse && (draining == nil || r.isOvertaken(e)):
			r.addGroup(now, wallTime, Stalled, found).addMember(e)
		case draining != nil && (found.hasOverdue || found.reason != "") && !r.hasLikelierCause(e):
			draining.addMember(e)
		}
	}
	for _, g := range r.Groups {
		if len(g.Members) > 0 {
			g.update(now, wallTime)
		}
	}
	r.Groups = slices.DeleteFunc(r.Groups, func(g *Group) bool { return len(g.Members) == 0 })
}

// detect sets each endpoint's evidence, and returns any that requires draining.
func (r *Regulator) detect(now float64) (saturation evidence) {
	overdueCount := 0
	for _, e := range r.Endpoints {
		e.evidence = evidence{}
		if e.InFlight == 0 && e.arrivals == 0 && e.Group == nil {
			continue
		}
		e.advance(now)
		if e.Group == nil {
			e.evidence = e.detector.detect(e)
		} else if len(e.Group.Members) > 1 && e.InFlight >= minSamples && e.isUnresponsive() && r.isOvertaken(e) {
			e.Group.removeAllMembers() // One member hangs, and the others must not wait for its permits.
			e.evidence.reason = ReasonNoResponse
		}
		if e.evidence.hasOverdue {
			overdueCount++
		}
	}
	r.upstream.advance(now)
	found := r.upstream.detector.detect(&r.upstream)
	if found.reason != ReasonNoResponse && overdueCount >= minSamples/2 {
		saturation = found
	}
	for _, e := range r.Endpoints {
		if e.evidence.reason != "" && e.evidence.reason != ReasonNoResponse && !r.hasLikelierCause(e) {
			saturation = e.evidence
		}
	}
	return saturation
}

// isOvertaken reports whether the service has responded to a request that was admitted
// well after e's last response, which rules out a shared backlog.
func (r *Regulator) isOvertaken(e *Endpoint) bool {
	return r.upstream.NewestResponded > (e.lastResponseTime+e.total.time)/2
}

// hasLikelierCause reports whether a much busier endpoint is surging, and is not
// overdue yet. An expensive endpoint's load makes a cheap endpoint overdue first.
func (r *Regulator) hasLikelierCause(e *Endpoint) bool {
	return slices.ContainsFunc(r.Endpoints, func(other *Endpoint) bool {
		return other.Group == nil && !other.evidence.hasOverdue && other.Baseline > overdueRatio*e.Baseline &&
			float64(other.InFlight) > max(surgeRatio*other.Throughput*other.Baseline, e.getDemand())+minSamples
	})
}

// IsSaturated reports whether any endpoint is limited for another reason than a hang.
func (r *Regulator) IsSaturated() bool {
	return slices.ContainsFunc(r.Groups, func(g *Group) bool { return g.State != Stalled })
}

// RemoveLimits makes every endpoint unlimited. Their profiles stay.
func (r *Regulator) RemoveLimits() {
	for _, g := range r.Groups {
		g.removeAllMembers()
	}
	r.Groups = nil
}

func (r *Regulator) addGroup(now, wallTime float64, state State, found evidence) *Group {
	g := &Group{changedAt: now, lastWait: now, lastActivity: now, lastProbe: wallTime, isSettled: true}
	g.Controller = Controller{State: state, Limit: 1, Reason: found.reason, isSurge: found.isSurge}
	r.Groups = append(r.Groups, g)
	return g
}

// addMember makes e a member, and adds the capacity that e.evidence implies.
func (g *Group) addMember(e *Endpoint) {
	found := e.evidence
	g.Members = append(g.Members, e)
	e.Group = g
	e.roundStart = e.total
	e.Reason = g.Reason
	throughput := found.throughput
	if found.isSurge && found.reason != ReasonKnownCapacity || found.reason == ReasonNoResponse {
		throughput = max(throughput, e.Throughput)
	}
	g.capacity += throughput * e.Baseline
	g.isSurge = g.isSurge || found.isSurge
	g.isTrusted = g.isTrusted || e.isTrusted()
	if g.Reason == ReasonKnownCapacity {
		g.Limit += float64(e.InFlight)
		g.capacity = max(e.Capacity*e.Baseline, g.capacity-throughput*e.Baseline)
	}
}
