package jobs

// matchGlob reports whether key fits pattern as SCAN MATCH reads it, so that a
// trigger and a batch agree on a job's keys. It backtracks to the last star only.
func matchGlob(pattern string, key []byte) bool {
	afterStar, starEnd := -1, 0
	p := 0
	for k := 0; k < len(key); {
		if p < len(pattern) && pattern[p] == '*' {
			if p++; p == len(pattern) {
				return true
			}
			afterStar, starEnd = p, k
			continue
		}
		if p < len(pattern) {
			if width, fits := matchByte(pattern[p:], key[k]); fits {
				p, k = p+width, k+1
				continue
			}
		}
		if afterStar < 0 {
			return false
		}
		starEnd++
		p, k = afterStar, starEnd
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// matchByte tries the first term of pattern, which is not a star.
func matchByte(pattern string, char byte) (width int, fits bool) {
	switch {
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '[':
		return matchClass(pattern, char)
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, pattern[1] == char
	}
	return 1, pattern[0] == char
}

func matchClass(pattern string, char byte) (width int, fits bool) {
	at := 1
	negated := at < len(pattern) && pattern[at] == '^'
	if negated {
		at++
	}
	for ; at < len(pattern) && pattern[at] != ']'; at++ {
		low, high := pattern[at], pattern[at]
		switch {
		case low == '\\' && at+1 < len(pattern):
			at++
			low, high = pattern[at], pattern[at]
		case at+2 < len(pattern) && pattern[at+1] == '-':
			at += 2
			high = pattern[at]
		}
		fits = fits || min(low, high) <= char && char <= max(low, high)
	}
	return min(at+1, len(pattern)), fits != negated
}
