package plugin

import (
	"time"
	"unsafe"
)

// A frame is the memory shared between the host and the plugin, laid out as specified in docs/abi.md.
type frame struct {
	_                    uint32 // The frame's size.
	_                    uint16 // The header's size.
	flags                uint8
	priority             Priority
	now                  time.Duration
	random               uint64
	gauges, cells, texts table
	event                int32
	latency              time.Duration

	note    uint64
	verdict frameVerdict

	_ [frameSize - headerSize]byte // Tables and texts.
}

// A frameVerdict is the part of a frame that holds a verdict's details.
type frameVerdict struct {
	Packed               uint64 // The status, gauge and retry delay, as in Verdict.packed.
	Reason, ReasonLength uint32
	Threshold            float64
}

const (
	headerSize = 80
	frameSize  = 8 << 10
)

const (
	flagDryRun = 1 << iota
	flagShadow
	flagReached
	flagFailed
)

// A table locates an array of eight-byte entries in the frame.
type table struct{ offset, count uint16 }

func (f *frame) entry(t table, index int32) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(f), int(t.offset)+8*int(index))
}

func (f *frame) floatEntry(t table, index int32) *float64 {
	if uint32(index) >= uint32(t.count) {
		panic("plugin: gauges and cells have values only in callbacks")
	}
	return (*float64)(f.entry(t, index))
}

// A guest is one configured policy and its connection to the host.
type guest struct {
	host    host
	frame   *frame
	policy  Policy
	request Request
	change  Change
}

func (g *guest) configure(configure func(*Config) Policy) {
	g.frame, g.request, g.change = new(frame), Request{g}, Change{g}
	c := &Config{g}
	g.policy = configure(c)
	switch {
	case g.policy.TickEvery != 0 && g.policy.Observe == nil:
		c.Reject("", "the policy has TickEvery but no Observe")
	case g.policy.Decide == nil:
		c.Reject("", "the policy has no Decide")
	}
}

func (g *guest) finish() {
	f := g.frame
	g.policy.Finish(&g.request, Outcome{
		Status: int(f.event), Latency: f.latency, Note: f.note,
		Reached: f.flags&flagReached != 0, Failed: f.flags&flagFailed != 0,
	})
}
