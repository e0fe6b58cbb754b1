package binpack

// blockSize is how many fillings a ranking can pass over at once.
const blockSize = 64

// ranking finds the best of many fillings, of which few change between two looks.
type ranking struct {
	offers []filling
	// highest is the highest yield in each block.
	highest []float64
}

func newRanking(offers []filling) ranking {
	r := ranking{offers, make([]float64, (len(offers)+blockSize-1)/blockSize)}
	for block := range r.highest {
		r.update(block * blockSize)
	}
	return r
}

func (r ranking) block(n int) []filling {
	return r.offers[n*blockSize : min((n+1)*blockSize, len(r.offers))]
}

// update follows a change to a bin's filling.
func (r ranking) update(b int) {
	highest, block := 0.0, r.block(b/blockSize)
	for i := range block {
		if block[i].yield > highest {
			highest = block[i].yield
		}
	}
	r.highest[b/blockSize] = highest
}

// best returns the bin with the highest yield. Of those that differ only by rounding it takes the first.
func (r ranking) best() (b int) {
	const margin = 1 + 1e-12
	for n, highest := range r.highest {
		if highest > r.offers[b].yield*margin {
			block := r.block(n)
			for i := range block {
				if block[i].yield > r.offers[b].yield*margin {
					b = n*blockSize + i
				}
			}
		}
	}
	return b
}
