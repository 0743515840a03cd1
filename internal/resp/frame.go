package resp

import (
	"bytes"
	"errors"
)

// ErrMalformed means that the peer does not speak RESP2 or RESP3.
var ErrMalformed = errors.New("malformed reply")

// Framer finds the end of each reply. It counts the values still to come, so
// nesting costs it nothing. The zero value is ready.
type Framer struct {
	scanned    int
	valuesLeft int
}

// Next gives the length of the reply at the start of input, or 0 when it is
// incomplete; the next call must then pass the same bytes and more.
func (f *Framer) Next(input []byte) (int, error) {
	if f.scanned == 0 {
		f.valuesLeft = 1
	}
	for f.valuesLeft > 0 {
		if f.scanned >= len(input) {
			return 0, nil
		}
		end, children := valueHead(input, f.scanned)
		if end == malformed {
			return 0, ErrMalformed
		}
		if end == short {
			return 0, nil
		}
		// Redis 7.0 can put a push inside EXEC's array without counting it.
		if input[f.scanned] != '>' || f.scanned == 0 {
			f.valuesLeft--
		}
		f.scanned, f.valuesLeft = end, f.valuesLeft+children
	}
	if f.scanned > len(input) {
		return 0, nil
	}
	size := f.scanned
	f.scanned = 0
	return size, nil
}

// Expected is the least length of the incomplete reply, to size a buffer by.
func (f *Framer) Expected() int { return f.scanned }

// valueHead gives the end of a scalar, which may lie beyond the input, or the
// end of an aggregate's header and the number of values in it.
func valueHead(input []byte, at int) (end, children int) {
	kind := input[at]
	switch kind {
	case '+', '-', ':', '_', ',', '#', '(':
		if i := bytes.IndexByte(input[at:], '\n'); i >= 0 {
			return at + i + 1, 0
		}
		return short, 0
	case '$', '=', '!', '*', '~', '>', '%', '|':
	default:
		return malformed, 0
	}
	number, end := header(input, at)
	if end < 0 || number < 0 {
		return end, 0
	}
	switch kind {
	case '$', '=', '!':
		return end + number + 2, 0
	case '%':
		return end, 2 * number
	case '|': // attributes precede the value that they describe
		return end, 2*number + 1
	}
	return end, number
}
