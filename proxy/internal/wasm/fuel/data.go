package fuel

import (
	"cmp"
	"slices"
)

// maxMergeGap is the largest gap, in bytes, that mergeDataSegments fills with zeros.
const maxMergeGap = 32

// A Segment is initial content of linear memory.
type Segment struct {
	Offset int64
	Bytes  []byte
}

// End returns the address after the segment's last byte.
func (s Segment) End() int64 { return s.Offset + int64(len(s.Bytes)) }

// ExtractData removes the data section from the output of Rewrite and returns its segments in ascending order, for a host
// that initializes memory itself. It returns metered and nil if the section is smaller than minSize bytes or is not static.
func ExtractData(metered []byte, minSize int) (rest []byte, data []Segment) {
	for r := (reader{rest: metered[len(header):]}); len(r.rest) > 0; {
		before := metered[:len(metered)-len(r.rest)]
		switch id, section := r.readByte(), r.readSized(); {
		case id == secDataCount:
			return metered, nil
		case id == secData && len(section) >= minSize:
			if segments := parseStaticData(section); segments != nil {
				return slices.Concat(before, r.rest), segments
			}
		}
	}
	return metered, nil
}

// mergeDataSegments merges nearby data segments. Go's linker splits data at every run of eight zeros, producing
// tens of thousands of segments, and wazero keeps a record of each in the module and in every instance.
func (m *module) mergeDataSegments() {
	data := parseStaticData(m.sections[secData])
	if data == nil || m.sections[secDataCount] != nil { // With a data count section, instructions can refer to segment indices.
		return
	}
	var joined []Segment
	for i, s := range data {
		if i == 0 || s.Offset-data[i-1].End() > maxMergeGap {
			joined = append(joined, Segment{Offset: s.Offset})
		}
		last := &joined[len(joined)-1]
		last.Bytes = append(append(last.Bytes, make([]byte, s.Offset-last.End())...), s.Bytes...)
	}
	var w writer
	w.putU32(uint32(len(joined)))
	for _, s := range joined {
		w.put(0) // Active, in the only memory.
		w.putConstant(opI32Const, s.Offset)
		w.put(opEnd)
		w.putSized(s.Bytes)
	}
	m.sections[secData] = w
}

// parseStaticData returns the segments of a data section in ascending order,
// or nil unless all are active, at constant offsets and non-overlapping.
func parseStaticData(section []byte) (data []Segment) {
	r := reader{rest: section}
	r.forEach(func(r *reader) {
		offset, isStatic := r.readDataOffset()
		if !isStatic {
			r.failf("data segment is passive or has no constant offset")
		}
		data = append(data, Segment{offset, r.readSized()})
	})
	if r.err != nil {
		return nil
	}
	slices.SortFunc(data, func(a, b Segment) int { return cmp.Compare(a.Offset, b.Offset) })
	for i := 1; i < len(data); i++ {
		if data[i].Offset < data[i-1].End() {
			return nil
		}
	}
	return data
}

// readDataOffset reads a segment's header. isStatic is true if the segment is active at a constant offset below 2 GiB.
func (r *reader) readDataOffset() (offset int64, isStatic bool) {
	if r.readU32() != 0 || r.readByte() != opI32Const {
		return 0, false
	}
	const sign = 0x40
	mark := r.rest
	offset = int64(r.readLEB(5))
	digits := r.consumedSince(mark)
	return offset, r.readByte() == opEnd && digits[len(digits)-1]&sign == 0
}
