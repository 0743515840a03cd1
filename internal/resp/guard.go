// Package resp finds where commands and replies end, without decoding them.
//
// Nothing here keeps or copies a buffer: results are lengths or slices of the
// caller's bytes. Scanners resume where they stopped, so input that arrives in
// pieces costs linear time.
package resp

import (
	"bytes"
	"math"
)

// Redis's own default limits on a command.
const (
	MaxBulk   = 512 << 20
	MaxInline = 64 << 10

	maxArgsBeforeAuth = 10
	maxBulkBeforeAuth = 16 << 10
)

// Verdict is what the Guard found at the start of its input.
type Verdict int

// The verdicts.
const (
	// Incomplete asks for more input.
	Incomplete Verdict = iota
	// Array is a whole, canonical array of bulk strings, safe for any parser.
	Array
	// Inline is a whole line, for SplitInline.
	Inline
	// Empty is an array of no arguments, which Redis ignores.
	Empty
	// Foreign is malformed or over a limit. Only Redis can say what becomes of it.
	Foreign
)

// Guard stands between a client and redcon's parser, which has no limits and
// panics on some malformed input. The zero value is ready.
type Guard struct {
	// BeforeAuth applies Redis's tight limits on clients that owe a password.
	BeforeAuth bool

	scanned  int
	argsLeft int
}

// Next judges the command at the start of input and gives its length. After
// Incomplete, the next call must pass the same bytes and more.
func (g *Guard) Next(input []byte) (int, Verdict) {
	if len(input) == 0 {
		return 0, Incomplete
	}
	if input[0] != '*' {
		return g.nextLine(input)
	}
	maxArgs, maxBulk := math.MaxInt32, MaxBulk
	if g.BeforeAuth {
		maxArgs, maxBulk = maxArgsBeforeAuth, maxBulkBeforeAuth
	}
	if g.scanned == 0 {
		count, end := header(input, 0)
		switch {
		case end == short:
			return 0, Incomplete
		case end == malformed || count > maxArgs:
			return 0, Foreign
		case count <= 0:
			return end, Empty
		}
		g.scanned, g.argsLeft = end, count
	}
	for ; g.argsLeft > 0; g.argsLeft-- {
		size, end := header(input, g.scanned)
		if end == short {
			return 0, Incomplete
		}
		if end == malformed || input[g.scanned] != '$' || size < 0 || size > maxBulk {
			return g.finish(Foreign)
		}
		if end += size + 2; end > len(input) {
			return 0, Incomplete
		}
		if input[end-2] != '\r' || input[end-1] != '\n' {
			return g.finish(Foreign)
		}
		g.scanned = end
	}
	return g.finish(Array)
}

// GuessLength gives the likely length of the command at the start of input, without checking it.
// It is for finding bytes that have passed a Guard before.
func GuessLength(input []byte) int {
	for at := 1; at < len(input); at++ {
		star := bytes.IndexByte(input[at:], '*')
		if star < 0 {
			break
		}
		if at += star; input[at-1] == '\n' && (at+1 == len(input) || input[at+1]-'0' <= 9) {
			return at
		}
	}
	return len(input)
}

// Started reports whether the guard is in the middle of a command.
func (g *Guard) Started() bool { return g.scanned > 0 }

func (g *Guard) nextLine(input []byte) (int, Verdict) {
	for ; g.scanned < len(input); g.scanned++ {
		// Redis looks for the line's end with C string functions, which stop at NUL.
		if input[g.scanned] == 0 || g.scanned > MaxInline {
			return g.finish(Foreign)
		}
		if input[g.scanned] == '\n' {
			g.scanned++
			return g.finish(Inline)
		}
	}
	return 0, Incomplete
}

func (g *Guard) finish(verdict Verdict) (int, Verdict) {
	size := g.scanned
	g.scanned, g.argsLeft = 0, 0
	return size, verdict
}

// What header gives in place of an end.
const (
	short     = -1
	malformed = -2
)

// header reads a type byte, a canonical decimal number and CRLF at input[at:].
func header(input []byte, at int) (number, end int) {
	const maxDigits = 12
	first, sign := at+1, 1
	if first < len(input) && input[first] == '-' {
		first, sign = first+1, -1
	}
	i := first
	for ; i < len(input) && input[i]-'0' <= 9; i++ {
		if i-first == maxDigits {
			return 0, malformed
		}
		number = number*10 + int(input[i]-'0')
	}
	switch {
	case i >= len(input) || input[i] == '\r' && i+1 == len(input):
		return 0, short
	case i == first || input[i] != '\r' || input[i+1] != '\n':
		return 0, malformed
	case input[first] == '0' && (i > first+1 || sign < 0):
		return 0, malformed
	}
	return sign * number, i + 2
}
