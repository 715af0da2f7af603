package native

import (
	"encoding/binary"
	"math"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/monotime"
)

// The byte offsets of the frame header's fields. A later ABI version may append fields.
const (
	offsetSize       = 0  // u32
	offsetHeaderSize = 4  // u16
	offsetFlags      = 6  // u8
	offsetPriority   = 7  // i8
	offsetNow        = 8  // i64
	offsetRandom     = 16 // u64
	offsetGauges     = 24 // u16 offset, u16 count
	offsetCells      = 28 // u16 offset, u16 count
	offsetTexts      = 32 // u16 offset, u16 count
	offsetEvent      = 36 // i32: the change for observe, the status for finish.
	offsetLatency    = 40 // i64
	offsetNote       = 48 // u64. The guest writes this field and those below.
	offsetStatus     = 56 // u16
	offsetCause      = 58 // u16: a gauge's index plus one.
	offsetRetryAfter = 60 // u32, in milliseconds.
	offsetReason     = 64 // u32 pointer, u32 length
	offsetThreshold  = 72 // f64
	headerSize       = 80
)

// The bits of a frame's flags.
const (
	flagDryRun = 1 << iota
	flagShadow
	flagReached
	flagFailed
)

// Sentinel lengths for texts that the frame does not contain.
const (
	textAbsent   = -1
	textTooLarge = -2
)

const (
	entrySize = 8 // The size of one entry in the gauge, cell and text tables.
	maxCells  = 32
	maxTexts  = 32
	// minFrameSize leaves space for texts after tables of the maximum size.
	minFrameSize = 2048
)

var le = binary.LittleEndian

// A frame is a view of guest memory, valid until the guest runs again.
type frame []byte

func (g *guest) frame() frame {
	view, _ := g.Memory.Read(g.frameAddress, g.frameSize) // use_frame checked the bounds, and memory never shrinks.
	return view
}

func (g *guest) cellsOffset() int { return headerSize + entrySize*len(g.Env.WatchedGauges) }

// prepareFrame sets the state of the next call and writes its frame. ex is nil for observations and ticks.
func (g *guest) prepareFrame(phase phase, ex *exchange.Exchange, now monotime.Instant) frame {
	g.phase, g.ex, g.now = phase, ex, now
	f := g.frame()
	header := (*[headerSize]byte)(f)
	*header = [headerSize]byte{offsetHeaderSize: headerSize}
	le.PutUint64(header[offsetNow:], uint64(now))
	le.PutUint64(header[offsetRandom:], g.random.Uint64())

	offset := headerSize
	le.PutUint32(header[offsetGauges:], encodeTable(offset, len(g.Env.WatchedGauges)))
	for _, watched := range g.Env.WatchedGauges {
		value, _ := watched.Value()
		le.PutUint64(f[offset:], math.Float64bits(value))
		offset += entrySize
	}
	cells := g.program.snapshot.Load().cells
	le.PutUint32(header[offsetCells:], encodeTable(offset, len(cells)/entrySize))
	for ; len(cells) >= entrySize; cells = cells[entrySize:] { // Faster than copy for so few bytes.
		le.PutUint64(f[offset:], le.Uint64(cells))
		offset += entrySize
	}

	if ex != nil {
		header[offsetFlags] = flagIf(flagDryRun, ex.DryRun) | flagIf(flagShadow, ex.Shadow)
		header[offsetPriority] = byte(ex.Priority)
		if len(g.texts) > 0 {
			offset = g.putTexts(f, offset)
		}
	}
	le.PutUint32(header[offsetSize:], uint32(offset))
	return f
}

func encodeTable(offset, count int) uint32 { return uint32(offset) | uint32(count)<<16 }

func flagIf(flag byte, set bool) byte {
	if set {
		return flag
	}
	return 0
}

// putTexts writes the text table at offset, followed by the texts' bytes, and returns the end offset.
func (g *guest) putTexts(f frame, offset int) (end int) {
	le.PutUint32(f[offsetTexts:], encodeTable(offset, len(g.texts)))
	end = offset + entrySize*len(g.texts)
	for i := range g.texts {
		value, found := g.readText(&g.texts[i], 0)
		pointer, length := g.frameAddress+uint32(end), int32(len(value))
		switch {
		case !found:
			length = textAbsent
		case len(value) > len(f)-end:
			length = textTooLarge
		default:
			end += copy(f[end:], value)
		}
		le.PutUint64(f[offset+entrySize*i:], uint64(pointer)|uint64(uint32(length))<<32)
	}
	return end
}

func (f frame) putChange(change int32) { le.PutUint32(f[offsetEvent:], uint32(change)) }

// putOutcome writes the result of ex for tidegate_finish. The proxy's own
// rejections set neither flag, so that they do not count as upstream errors.
func (f frame) putOutcome(ex *exchange.Exchange, note uint64) {
	isUpstreamError := ex.Error != nil && ex.Error.Code.IsUpstreamError()
	hasResponse := ex.RespondedAt != 0
	isFailed := isUpstreamError || hasResponse && ex.Status >= 500
	f[offsetFlags] |= flagIf(flagReached, hasResponse || isUpstreamError) | flagIf(flagFailed, isFailed)
	le.PutUint32(f[offsetEvent:], uint32(ex.Status))
	le.PutUint64(f[offsetNote:], note)
	switch {
	case hasResponse:
		le.PutUint64(f[offsetLatency:], uint64(ex.RespondedAt.Sub(ex.ForwardedAt)))
	case ex.ForwardedAt != 0:
		le.PutUint64(f[offsetLatency:], uint64(ex.EndedAt.Sub(ex.ForwardedAt)))
	}
}

func (f frame) note() uint64 { return le.Uint64(f[offsetNote:]) }
