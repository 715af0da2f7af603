package fuel

const (
	// A tight loop is unrolled up to maxCopies times per charge, as long as the copies cost at most maxUnrolled.
	maxCopies   = 4
	maxUnrolled = 192

	// maxCallerCost is the maximum body cost of a loop that relies on its callee's entry charge.
	maxCallerCost = 4 * minPrepaid
)

// emitLoop opens the loop at f.steps[index] with a charge in its header, unless the loop
// is small and each iteration starts by calling a function, whose entry is charged.
func (f *functionRewriter) emitLoop(index int) {
	s := f.steps[index]
	f.enterBlock(block{op: opLoop}, 1)
	f.out.put(s.raw...)
	if s.bodyCost > maxCallerCost || !f.startsWithCall(f.steps[index+1:s.end]) {
		f.emitter.emitCharge(&f.out, computePrepaid(s.bodyCost))
		f.pendingCost = 0
	}
}

func (f *functionRewriter) startsWithCall(body []step) bool {
	for _, s := range body {
		if s.op <= opCallIndirect { // A control instruction.
			return s.op == opCall && s.index >= f.module.importCount
		}
	}
	return false
}

// emitTightLoop emits the whole loop at f.steps[index], unrolled, because a charge per iteration would be measurable
// (see BenchmarkMetering). Any call inside the loop would make the compiler spill its variables, so it yields by
// exiting and re-entering the loop. In all but the last copy of the body, a continue falls through to the next copy.
//
//	block $done  loop $again  block $yield
//	  loop
//	    br_if $yield (debit)
//	    block  BODY  br $done  end
//	    BODY
//	  end
//	br $done  end  call yield  br $again  end  unreachable  end
func (f *functionRewriter) emitTightLoop(index int) {
	s := f.steps[index]
	cost := max(s.bodyCost, 1)
	copies := min(max(maxUnrolled/cost, 1), maxCopies)
	body := func(labels uint32) {
		f.enterBlock(block{op: opLoop, isTight: true}, labels)
		f.emitSteps(index+1, s.end)
		f.blocks = f.blocks[:len(f.blocks)-1]
	}
	f.out.put(opBlock)
	f.out.put(s.raw[1:]...)
	f.emitter.openRetry(&f.out)
	f.out.put(s.raw...)
	f.emitter.emitDebit(&f.out, copies*cost)
	f.out.put(opBrIf, 1)
	for range copies - 1 {
		f.out.put(opBlock, typeEmpty)
		body(5)
		f.out.put(opBr, 4, opEnd)
	}
	body(4)
	f.out.put(opEnd, opBr, 2)
	f.emitter.closeRetry(&f.out, 0)
	f.out.put(opEnd)
	f.pendingCost = 0
}
