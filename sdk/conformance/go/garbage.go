package main

// A link is a small object with a pointer: the most expensive kind for the garbage collector.
type link struct {
	next *link
	_    [3]uint64
}

const linksPerChain = 512 // 16 KiB.

var (
	chains []*link
	oldest int
)

// allocateGarbage allocates a chain and retains the latest maxChains chains, so that Go's
// garbage collector runs during decisions. The other SDKs have no garbage collector.
func allocateGarbage(maxChains int) {
	var chain *link
	for range linksPerChain {
		chain = &link{next: chain}
	}
	if len(chains) < maxChains {
		chains = append(chains, chain)
		return
	}
	chains[oldest] = chain
	oldest = (oldest + 1) % maxChains
}
