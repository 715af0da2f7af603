package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/config/decode"
)

// gaugeGraph records every gauge of a configuration, user-defined or built in,
// and the dependencies between them.
type gaugeGraph struct {
	nodes      map[string]*gaugeNode
	references []gaugeReference
}

// A gaugeNode describes one gauge. checkGauges merges in the properties of its inputs.
type gaugeNode struct {
	path             string // The table that declares the gauge.
	inputs           []string
	isResponseDriven bool // Only responses produce samples.
	sampling
	isVisited, isResolved bool // The state of the depth-first search in resolveGauge.
}

// sampling describes how a gauge gets its samples.
type sampling struct {
	staleAfter      time.Duration
	isStaleAfterSet bool // The file sets stale_after.
	canProbe        bool // The gauge can be read without a running node.
}

// A gaugeReference is a gauge name and the path of the key that contains it.
type gaugeReference struct{ path, name string }

// declareGauge records that this table provides the named gauge, computed from
// inputs if there are any. A table may declare the same gauge more than once.
func (s section) declareGauge(name string, inputs ...string) *gaugeNode {
	graph := &s.cfg.gauges
	if graph.nodes == nil {
		graph.nodes = map[string]*gaugeNode{}
	}
	node := graph.nodes[name]
	if node == nil {
		node = &gaugeNode{path: s.Path}
		graph.nodes[name] = node
	} else if node.path != s.Path {
		s.Reject("", "defines gauge %q, which %s also defines; rename one of them", name, node.path)
	}
	node.inputs = append(node.inputs, inputs...)
	return node
}

// declareResponseGauge declares a gauge whose samples come only from responses.
func (s section) declareResponseGauge(name string) { s.declareGauge(name).isResponseDriven = true }

// referenceGauge records that key names a gauge, which some table must declare.
func (s section) referenceGauge(key, name string) {
	s.cfg.gauges.references = append(s.cfg.gauges.references, gaugeReference{decode.JoinKey(s.Path, key), name})
}

// deferUntilGaugesDeclared runs check after every table has declared its gauges.
func (v *validator) deferUntilGaugesDeclared(check func()) {
	v.deferredChecks = append(v.deferredChecks, check)
}

// checkGauges runs the deferred checks, rejects undefined gauges and resolves computed gauges.
func (v *validator) checkGauges() {
	for _, check := range v.deferredChecks {
		check()
	}
	nodes := v.cfg.gauges.nodes
	for _, reference := range v.cfg.gauges.references {
		if name := reference.name; nodes[name] == nil {
			v.document.Reject(reference.path, "gauge %q is not defined%s", name, v.suggestName(name, maps.Keys(nodes)))
		}
	}
	var computedNames []string
	for name, node := range nodes {
		if len(node.inputs) > 0 {
			computedNames = append(computedNames, name)
		}
	}
	slices.Sort(computedNames)
	for _, name := range computedNames {
		v.resolveGauge([]string{name})
	}
}

// resolveGauge merges the properties of its inputs into the last gauge of stack, which is
// the current path of a depth-first search. It rejects dependency cycles.
func (v *validator) resolveGauge(stack []string) {
	name := stack[len(stack)-1]
	node := v.cfg.gauges.nodes[name]
	if node.isVisited {
		if !node.isResolved {
			cycle := strings.Join(stack[slices.Index(stack, name):], " -> ")
			v.document.Reject(node.path, "depends on itself (%s); remove the dependency cycle", cycle)
		}
		return
	}
	node.isVisited = true
	for _, inputName := range node.inputs {
		if input := v.cfg.gauges.nodes[inputName]; input != nil {
			v.resolveGauge(append(stack, inputName))
			node.isResponseDriven = node.isResponseDriven || input.isResponseDriven
			node.canProbe = node.canProbe && input.canProbe
			if !node.isStaleAfterSet {
				node.staleAfter = max(node.staleAfter, input.staleAfter)
			}
		}
	}
	node.isResolved = true
}

func (c *Config) getGaugeNode(name string) *gaugeNode {
	return cmp.Or(c.gauges.nodes[name], new(gaugeNode))
}

// StaleAfter returns how long a sample of a [gauge] or [pool] gauge stays fresh. Unless
// stale_after is set, a computed gauge takes the longest duration among its inputs.
func (c *Config) StaleAfter(gauge string) time.Duration { return c.getGaugeNode(gauge).staleAfter }

// CanProbe reports whether a gauge can be read without a running node.
func (c *Config) CanProbe(gauge string) bool { return c.getGaugeNode(gauge).canProbe }

// IsResponseDriven reports whether a gauge changes only while requests are admitted.
// A gate closed on such a gauge must admit probes, or it could never reopen.
func (c *Config) IsResponseDriven(gauge string) bool { return c.getGaugeNode(gauge).isResponseDriven }
