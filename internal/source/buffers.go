package source

import (
	"sync"

	"readthrough/internal/resp"
)

// Fresh memory for each large value, and collecting it, would be much of what its load costs.
var spareBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Buffers are the memory behind a Result's large items.
type Buffers []*[]byte

// hold gives a copy of text that is valid until Recycle.
func (b *Buffers) hold(text []byte) string {
	buffer := spareBuffers.Get().(*[]byte)
	*buffer, *b = append((*buffer)[:0], text...), append(*b, buffer)
	return resp.View(*buffer)
}

// Recycle lets later loads overwrite the items. It is optional, and only for their last user.
func (b Buffers) Recycle() {
	const largest = 1 << 20
	for _, buffer := range b {
		if cap(*buffer) <= largest {
			spareBuffers.Put(buffer)
		}
	}
}
