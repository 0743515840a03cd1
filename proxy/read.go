package proxy

import (
	"readthrough/backfill"
	"readthrough/internal/command"
	"readthrough/internal/hotcache"
	"readthrough/internal/mapping"
	"readthrough/internal/resp"
	"readthrough/internal/store"
)

// read is the part of a request that a read of mapped keys needs.
type read struct {
	// rule is that of the first mapped key.
	rule  *rule
	info  *command.Info
	raw   []byte
	proof proof
	// tickets let the reply be kept hot: one for each key.
	tickets []hotcache.Ticket
	// hot are the replies that will answer it once a barrier has covered them: one for
	// each command or, with the raw MGET, its elements.
	hot     []*hotcache.Reply
	covered bool
}

// proof says how a reply shows that Redis had the key.
type proof uint8

const (
	provedByNothing proof = iota
	provedByContent       // it is not blank
	provedByNoNulls
	provedByAllFields
	provedKeyByKey // there are several keys
)

// read starts a read. On a hit, a mapped key costs no more round trips than any other.
func (s *session) read(call *command.Call) bool {
	var first, nearMiss *rule
	keys := s.w.keysOf(call)
	for i := 0; i < len(keys) && first == nil; i++ {
		first, nearMiss = s.w.rules.matchOrNear(s.id.DB, call.Args[keys[i].At])
	}
	if first == nil {
		if !s.forward(call, nil) {
			return false
		}
		if nearMiss != nil {
			nearMiss.metrics.NearMisses.Inc()
		}
		return true
	}
	if !s.passesHotBy(call, first) && s.readHot(call) {
		return true
	}
	// A read that is kept for a second try costs memory, so it is never let run ahead.
	switch {
	case s.windowFull() || s.backlogged():
		return false
	case s.skipsRedis(call, keys, first) && (s.putAside > 0 || s.connectFor(call)):
		s.putReadAside(call, first)
	case s.connectFor(call):
		s.sendRead(s.enqueueRead(call), call, first)
	default:
		return false
	}
	return true
}

func (s *session) enqueueRead(call *command.Call) *request {
	r := s.enqueue(call)
	r.mappedRead = true
	s.mappedReads++
	s.sinceWrite++
	return r
}

// sendReadLate sends a read that was at first meant to do without Redis's reply.
func (s *session) sendReadLate(r *request, raw []byte, rule *rule) {
	s.needRoute()
	s.sendRead(r, s.w.parseAgain(raw), rule)
}

func (s *session) sendRead(r *request, call *command.Call, rule *rule) {
	keys := s.w.keysOf(call)
	r.rule, r.info, r.raw, r.proof = rule, call.Info, append(r.raw[:0], call.Raw...), provedKeyByKey
	if len(keys) == 1 && call.Name != "mget" {
		r.proof = proofOf(call, rule)
		s.w.reads.Note(call.Args[keys[0].At])
	}
	s.admit(r, call, keys)
	if s.trusted && s.own == nil && r.proof != provedKeyByKey && !rule.passive &&
		(r.proof == provedByNothing || rule.doubt.Load() > 0) && !splitsByField(call, rule) {
		r.newLookup(nil).check(s.route)
		return
	}
	s.send(call, r)
}

func proofOf(call *command.Call, rule *rule) proof {
	switch {
	case call.Has(command.Vague):
		return provedByNothing
	case call.Has(command.Fields):
		return provedByNoNulls
	case call.Has(command.OneField) || call.Name == "exists" || rule.RedisType() != "hash":
		return provedByContent
	case call.Name == "hgetall" && rule.Type == mapping.Hash && rule.Field == nil:
		return provedByAllFields
	}
	return provedByNothing // a hash may be there in part
}

func (p proof) holds(frame []byte, rule *rule) bool {
	switch p {
	case provedByContent:
		return !resp.IsBlank(frame)
	case provedByNoNulls:
		for _, element := range resp.Elements(frame) {
			if resp.IsNull(element) {
				return false
			}
		}
		return true
	case provedByAllFields:
		return hasAllFields(frame, rule.HashFields)
	default:
		return false
	}
}

func hasAllFields(frame []byte, fields []string) bool {
	found, next := 0, 0
	for i, element := range resp.Elements(frame) {
		if i%2 == 1 {
			continue
		}
		// Fields mostly come in the order in which they were stored.
		name := resp.View(resp.Text(element))
		for range fields {
			field := fields[next]
			if next = (next + 1) % len(fields); field == name {
				found++
				break
			}
		}
	}
	return found == len(fields)
}

// readAnswered looks at Redis's first reply to a read. Unless it is an error,
// Redis has also shown that the client may read the keys.
func (r *request) readAnswered(frame []byte) {
	switch {
	case resp.IsError(frame):
		r.finish(frame)
	case r.proof == provedKeyByKey:
		r.severalAnswered(r.s.w.parseAgain(r.raw), frame)
	case r.rule.passive:
		r.passiveAnswered(frame)
	case r.proof.holds(frame, r.rule):
		r.rule.metrics.Hits.Inc()
		r.rule.learn(false)
		r.rule.noteColdness(false)
		r.keepHot(frame)
		r.finish(frame)
	default:
		call := r.s.w.parseAgain(r.raw)
		if splitsByField(call, r.rule) {
			r.lookUpFields(call, frame)
		} else {
			r.newLookup(frame).start()
		}
	}
}

// passiveAnswered counts a read of a key that only the app fills.
func (r *request) passiveAnswered(frame []byte) {
	missed := resp.IsBlank(frame)
	r.rule.count(backfill.Outcome{Waited: missed})
	switch {
	case missed:
	case r.rule.Shadow:
		call := r.s.w.parseAgain(r.raw)
		key, _ := call.FirstKey()
		r.s.w.server.Shadow.Observe(r.rule.Plan, store.FirstTarget(call, key, r.rule.Plan))
	default:
		r.keepHot(frame)
	}
	r.finish(frame)
}
