package command

import (
	"slices"
	"strconv"
)

// KeyUse is what the server says that a command does with one of its keys.
type KeyUse uint8

// The uses.
const (
	Updated KeyUse = iota
	Consulted
	Overwritten
)

// Key is one key of a Call.
type Key struct {
	// At is its position in Args.
	At  int
	Use KeyUse
}

// keySpec is one of Redis's key specifications.
type keySpec struct {
	use KeyUse
	// The keys begin at index, or after the keyword that is searched from there.
	index   int
	keyword string
	// They run to lastKey, or their number is the argument at countAt.
	counted                                 bool
	lastKey, limit, countAt, firstKey, step int
}

func parseKeySpec(described any) keySpec {
	flags := as[[]any](member(described, "flags"))
	begin := member(member(described, "begin_search"), "spec")
	find := member(member(described, "find_keys"), "spec")
	number := func(in any, name string) int { return int(as[int64](member(in, name))) }
	spec := keySpec{
		index:    number(begin, "index") + number(begin, "startfrom"),
		keyword:  as[string](member(begin, "keyword")),
		counted:  member(find, "keynumidx") != nil,
		lastKey:  number(find, "lastkey"),
		limit:    number(find, "limit"),
		countAt:  number(find, "keynumidx"),
		firstKey: number(find, "firstkey"),
		step:     number(find, "keystep"),
	}
	switch {
	case slices.Contains(flags, "OW"):
		spec.use = Overwritten
		if spec.step == 0 { // SORT, which Redis describes as "unknown"
			spec.index, spec.keyword, spec.step = 2, "STORE", 1
		}
	case slices.Contains(flags, "RO"):
		spec.use = Consulted
	}
	return spec
}

// member looks a name up in a RESP2 map: names and values in turn.
func member(pairs any, name string) any {
	list := as[[]any](pairs)
	for i := 0; i+1 < len(list); i += 2 {
		if list[i] == name {
			return list[i+1]
		}
	}
	return nil
}

// AppendKeys appends the call's keys. A shard channel counts as a key, as it
// does for routing in a cluster.
func (c *Call) AppendKeys(keys []Key) []Key {
	for i := range c.keySpecs {
		spec := &c.keySpecs[i]
		first, last := spec.span(c)
		for at := first; at <= last; at += spec.step {
			keys = append(keys, Key{At: at, Use: spec.use})
		}
	}
	return keys
}

// FirstKey gives the call's first key, if it has one.
func (c *Call) FirstKey() ([]byte, bool) {
	for i := range c.keySpecs {
		if first, last := c.keySpecs[i].span(c); first <= last {
			return c.Args[first], true
		}
	}
	return nil, false
}

// span gives the first and last position of the keys; last is below first when there are none.
func (s *keySpec) span(c *Call) (first, last int) {
	first = s.index
	if s.keyword != "" {
		first = s.afterKeyword(c)
	}
	size := len(c.Args)
	switch {
	case first <= 0 || s.step <= 0 || first+s.countAt >= size:
		return 0, -1
	case s.counted:
		count, err := strconv.Atoi(string(c.Args[first+s.countAt]))
		if err != nil || count < 0 || count > size {
			return 0, -1
		}
		first += s.firstKey
		last = first + (count-1)*s.step
	case s.lastKey >= 0:
		last = first + s.lastKey
	case s.limit > 1:
		last = first + (size-first)/s.limit + s.lastKey
	default:
		last = size + s.lastKey
	}
	if last >= size {
		return 0, -1
	}
	return first, last
}

func (s *keySpec) afterKeyword(c *Call) int {
	at, step := s.index, 1
	if at < 0 {
		at, step = len(c.Args)+at, -1
	}
	if s.keyword == "STORE" || s.keyword == "STOREDIST" {
		return s.destination(c)
	}
	for ; at > 0 && at < len(c.Args); at += step {
		if c.Is(at, s.keyword) {
			return at + 1
		}
	}
	return 0
}

// destination finds what SORT or GEORADIUS stores into: the last such option counts.
func (s *keySpec) destination(c *Call) (found int) {
	for at := s.index; at < len(c.Args); at++ {
		if c.Is(at, s.keyword) {
			at++
			found = at
		} else if c.Is(at, "by") || c.Is(at, "get") {
			at++
		}
	}
	return found
}
