package native

import (
	"bytes"
	"context"
	"encoding/binary"
	"sync"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/admission/gate"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// Values of the frame's event field for observe. A non-negative value is the index of a changed gauge.
const (
	changeStart = -1
	changeTick  = -2
)

// A published gauge becomes stale after minStaleAfter or three tick periods, whichever is longer.
const minStaleAfter = 30 * time.Second

// State is passed from each version of a gate's plugin to the next: the cell values
// by name, and whether the gate is closed. Only the started program accesses it.
type State struct {
	events   event.Recorder
	cells    map[string]uint64
	isClosed bool
}

// NewState returns the state of an open gate.
func NewState(events event.Recorder) *State { return &State{events: events} }

// A snapshot is the immutable result of an observation.
type snapshot struct {
	cells    []byte // In the frame's encoding.
	isClosed bool
	cause    exchange.Cause
}

// Closed reports whether the latest observation closed the gate, and the cause.
func (p *Program) Closed() (exchange.Cause, bool) {
	s := p.snapshot.Load()
	return s.cause, s.isClosed
}

// Start loads the cells from State and starts calling observe on gauge changes and ticks. stop saves the cells.
func (p *Program) Start() (stop func()) {
	var cells []byte
	for _, name := range p.declared.cells {
		cells = binary.LittleEndian.AppendUint64(cells, p.State.cells[name])
	}
	p.storeSnapshot(&snapshot{cells: cells, isClosed: p.State.isClosed && p.declared.hasObserve})
	if !p.declared.hasObserve {
		return p.saveCells
	}
	var stops []func()
	for i, watched := range p.env.WatchedGauges {
		stops = append(stops, p.watchGauge(i, watched))
	}
	p.observe(changeStart)
	stops = append(stops, p.startTicks(), p.saveCells)
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

func (p *Program) saveCells() {
	cells := p.snapshot.Load().cells
	p.State.cells = map[string]uint64{}
	for i, name := range p.declared.cells {
		p.State.cells[name] = binary.LittleEndian.Uint64(cells[entrySize*i:])
	}
}

// watchGauge calls observe on each change of watched. It skips Watch's initial callback, which is not a new sample.
func (p *Program) watchGauge(index int, watched *gauge.Gauge) (stop func()) {
	isInitial := true
	return watched.Watch(func(gauge.Reading) {
		if !isInitial {
			p.observe(int32(index))
		}
		isInitial = false
	})
}

func (p *Program) startTicks() (stop func()) {
	for _, published := range p.Published {
		published.SetStaleAfter(max(minStaleAfter, 3*p.TickPeriod()))
	}
	if p.TickPeriod() == 0 || p.Simulation != nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for ticks := time.Tick(p.TickPeriod()); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				p.Tick()
			}
		}
	})
	return func() {
		cancel()
		ticking.Wait()
	}
}

// Tick runs the guest's tick and then sets the gauges that it published. It sets them
// with no lock held, so any plugin may watch them, including this one.
func (p *Program) Tick() {
	published := p.observe(changeTick)
	if p.env.IsShadowMode() { // Other gates may act on those gauges.
		return
	}
	for index, value := range published {
		p.Published[index].Set(value)
	}
}

// observe calls tidegate_observe and returns the published values by output index. A failure leaves the state unchanged.
func (p *Program) observe(change int32) (published map[uint32]float64) {
	p.observeMu.Lock()
	defer p.observeMu.Unlock()
	now := p.now(monotime.Now())
	in, err := p.observers.Get(now)
	if err != nil {
		return nil
	}
	g, phase := in.Data.(*guest), observing
	if change == changeTick {
		phase = ticking
	}
	g.prepareFrame(phase, nil, now).putChange(change)
	var v exchange.Verdict
	if err := g.callForVerdict(g.observe, &v); err != nil {
		p.observers.Discard(in, err)
		return nil
	}
	cells := g.frame()[g.cellsOffset():][:entrySize*len(p.declared.cells)]
	p.storeSnapshot(&snapshot{bytes.Clone(cells), v.Action != exchange.Admit, v.Cause})
	published, g.published = g.published, nil
	p.observers.Put(in)
	return published
}

// storeSnapshot makes s visible to decisions and records an event if the gate opened or closed.
func (p *Program) storeSnapshot(s *snapshot) {
	p.snapshot.Store(s)
	if s.isClosed != p.State.isClosed {
		p.State.isClosed = s.isClosed
		p.State.events.Record(gate.NewTransitionEvent(p.env.Name, s.isClosed, s.cause))
	}
}
