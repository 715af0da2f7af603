package native

import (
	"errors"
	"fmt"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// Limits on a guest's edits to one request.
const (
	maxEdits     = 64
	maxEditBytes = 16 << 10
)

const defaultContentType = "text/plain; charset=utf-8"

// edits buffers request changes until the call succeeds. Its byte slices are in the exchange's arena.
type edits struct {
	request, refusal, response httpmsg.Headers // A nil Value removes the header.
	bytes                      int
	priority                   exchange.Priority
	hasPriority                bool
	tenant                     []byte
	cost                       int // Zero if it is unchanged.
	destination                *exchange.Destination
	refusalBody                exchange.RefusalBody
}

// copyEditBytes copies guest memory to the exchange's arena, and traps if maxEditBytes is exceeded. It never returns nil.
func (g *guest) copyEditBytes(pointer, length uint64) []byte {
	e, b := &g.edits, g.Bytes(pointer, length)
	e.bytes += len(b)
	if e.bytes > maxEditBytes {
		g.Trap(fmt.Errorf("the plugin's edits have %d bytes, expected at most %d per request", e.bytes, maxEditBytes))
	}
	g.hasEdits = true
	return append(g.ex.AllocateInArena(len(b)+1), b...)
}

func (g *guest) readHeaderName(pointer, length uint64) []byte {
	if e := &g.edits; len(e.request)+len(e.refusal)+len(e.response) >= maxEdits {
		g.Trap(fmt.Errorf("a plugin may change %d headers per request", maxEdits))
	}
	name := g.copyEditBytes(pointer, length)
	if !http1.IsValidName(name) || http1.IsReserved(name) {
		g.Trap(fmt.Errorf("a plugin cannot change header %.64q: the name is invalid or reserved", name))
	}
	return name
}

func (g *guest) readHeaderValue(pointer, length uint64) []byte {
	value := g.copyEditBytes(pointer, length)
	if !http1.IsValidValue(value) {
		g.Trap(errors.New("header or tenant value contains a line break or another control character"))
	}
	return value
}

func setField(g *guest, stack []uint64) {
	g.edits.request.Add(g.readHeaderName(stack[0], stack[1]), g.readHeaderValue(stack[2], stack[3]))
}

func removeField(g *guest, stack []uint64) {
	g.edits.request.Add(g.readHeaderName(stack[0], stack[1]), nil)
}

func addRefusalField(g *guest, stack []uint64) {
	g.edits.refusal.Add(g.readHeaderName(stack[0], stack[1]), g.readHeaderValue(stack[2], stack[3]))
}

func addResponseField(g *guest, stack []uint64) {
	g.edits.response.Add(g.readHeaderName(stack[0], stack[1]), g.readHeaderValue(stack[2], stack[3]))
}

func setRefusalBody(g *guest, stack []uint64) {
	contentType := g.readHeaderValue(stack[0], stack[1])
	if len(contentType) == 0 {
		contentType = append(g.ex.AllocateInArena(len(defaultContentType)), defaultContentType...)
	}
	g.edits.refusalBody = exchange.RefusalBody{Gate: g.Env.Name, ContentType: contentType, Content: g.copyEditBytes(stack[2], stack[3])}
}

// setCost clamps the cost instead of trapping, because policies derive it from client input.
func setCost(g *guest, stack []uint64) {
	g.hasEdits = true
	g.edits.cost = min(max(int(int32(stack[0])), 1), exchange.MaxCost)
}

func setUpstream(g *guest, stack []uint64) {
	destination := g.ex.Split.Find(g.Bytes(stack[0], stack[1]))
	if destination != nil {
		g.hasEdits = true
		g.edits.destination = destination
	}
	stack[0] = uint64(flagIf(1, destination != nil))
}

func setTenant(g *guest, stack []uint64) { g.edits.tenant = g.readHeaderValue(stack[0], stack[1]) }

func setPriority(g *guest, stack []uint64) {
	priority := int32(stack[0])
	if priority < int32(exchange.Low) || priority > int32(exchange.Critical) {
		g.Trap(fmt.Errorf("set_priority: priority is %d, expected %d to %d", priority, exchange.Low, exchange.Critical))
	}
	g.hasEdits = true
	g.edits.priority, g.edits.hasPriority = exchange.Priority(priority), true
}

// applyEdits applies the buffered edits to ex and clears them. Dry runs and shadow mode discard them.
func (g *guest) applyEdits(ex *exchange.Exchange, action exchange.Action) {
	e := g.edits
	g.hasEdits, g.edits = false, edits{request: e.request[:0], refusal: e.refusal[:0], response: e.response[:0]}
	if ex.DryRun || ex.Shadow {
		return
	}
	for _, header := range e.request {
		if header.Value == nil {
			ex.Headers.Remove(header.Name)
		} else {
			ex.Headers.Set(header.Name, header.Value)
		}
	}
	ex.ResponseHeaders = append(ex.ResponseHeaders, e.response...)
	if action != exchange.Admit {
		ex.RefusalHeaders = append(ex.RefusalHeaders, e.refusal...)
	}
	if action != exchange.Admit && e.refusalBody.Gate != "" {
		ex.RefusalBody = e.refusalBody
	}
	if e.cost != 0 {
		ex.Cost = e.cost
	}
	if e.destination != nil {
		ex.SetDestination(e.destination)
	}
	if e.hasPriority {
		ex.Priority, ex.IsPriorityAssigned = e.priority, true
	}
	if e.tenant != nil {
		ex.Tenant, ex.IsTenantAssigned = e.tenant, true
	}
}
