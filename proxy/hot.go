package proxy

import (
	"slices"
	"time"

	"github.com/tidwall/redcon"

	"readthrough/internal/command"
	"readthrough/internal/hotcache"
	"readthrough/internal/mapping"
	"readthrough/internal/resp"
	"readthrough/internal/upstream"
)

const (
	shortTTL       = 10 * time.Second
	lookaheadBytes = 4 << 10
	// A write casts its shadow over this many pipelined reads, and over more while the cache is losing.
	writeShadow, longWriteShadow = 64, 512
)

// hitTally adds up a run of hot hits of one rule, as each atomic addition waits for memory.
type hitTally struct {
	rule *rule
	hits int
}

func (t *hitTally) add(rule *rule) {
	if t.rule != rule {
		t.flush()
		t.rule = rule
	}
	t.hits++
}

func (t *hitTally) flush() {
	if t.hits > 0 {
		t.rule.metrics.Hits.Add(float64(t.hits))
		t.rule.metrics.HotHits.Add(float64(t.hits))
		t.hits = 0
	}
}

// mayReadHot reports whether a read could be answered from the hot cache now.
func (s *session) mayReadHot() bool {
	// Behind a forwarded read, it would cost the pipeline a second round trip.
	return !s.w.hot.Empty() && s.own == nil && s.writes == 0 && s.putAside == 0 && (s.queued == s.hotWaiting || s.streaming) &&
		!s.windowFull() && !s.backlogged() && !s.w.paused()
}

// passesHotBy reports whether the cache is losing, and a hit would save this read next to nothing.
func (s *session) passesHotBy(call *command.Call, rule *rule) bool {
	return s.alone && s.w.hot.Losing() && rule.HotStaleness == 0 && call.Name != "mget"
}

// mixesInWrites reports whether the read is of a pipeline that would hardly use what was kept for it.
func (s *session) mixesInWrites() bool {
	return !s.alone && (s.sinceWrite < writeShadow || s.sinceWrite < longWriteShadow && s.w.hot.Losing())
}

// readHot starts a read that the hot cache has the reply to, if it has.
func (s *session) readHot(call *command.Call) bool {
	if !s.mayReadHot() {
		return false
	}
	if call.Name == "mget" {
		return s.mgetHot(call)
	}
	var room [1]*hotcache.Reply
	found := s.w.hot.Find(room[:0], [][]byte{call.Raw}, s.who)
	if len(found) > 0 {
		s.startHot(found, nil)
		s.readsHot = true
	}
	return len(found) > 0
}

// readHotRun takes the hot reads at the start of input, and gives their length. Their
// bytes are those of commands that have been parsed and dispatched before.
func (s *session) readHotRun(input []byte) (length int) {
	s.readsHot = false
	if !s.known || s.holds > 0 || s.batch != nil || s.tunnelled || s.guard.Started() || !s.mayReadHot() {
		return 0
	}
	var commandRoom [hotcache.Lookahead][]byte
	var replyRoom [hotcache.Lookahead]*hotcache.Reply
	commands := commandRoom[:0]
	for input = input[:min(len(input), lookaheadBytes)]; len(input) > 0 && len(commands) < len(commandRoom); {
		size := resp.GuessLength(input)
		commands, input = append(commands, input[:size]), input[size:]
	}
	found := s.w.hot.Find(replyRoom[:0], commands, s.who)
	for i := 0; i < len(found) && !s.windowFull(); i++ {
		s.w.count(found[i].Info)
		if !s.followHot(found[i]) {
			s.startHot(found[i:i+1], nil)
		}
		length += len(commands[i])
	}
	s.readsHot = len(found) == len(commands) && length > 0
	return length
}

// followHot lets the last request stand for one more read that needs a barrier, if it waits for the same.
func (s *session) followHot(reply *hotcache.Reply) bool {
	r := s.tail
	if r == nil || len(r.hot) == 0 || len(r.raw) > 0 || r.covered || asRule(reply.Rule).HotStaleness > 0 || !s.addFollower() {
		return false
	}
	r.hot = append(r.hot, reply)
	s.sinceWrite++
	s.hotWaiting++
	return true
}

// startHot queues a read for the replies, which are one or, with the raw MGET, its elements.
func (s *session) startHot(replies []*hotcache.Reply, mget []byte) {
	s.leaveUnfitRoute(upstream.Commands) // the read may be forwarded after all
	s.w.hotCall.Info = replies[0].Info
	r := s.enqueueRead(&s.w.hotCall)
	if r.raw, r.hot = append(r.raw, mget...), append(r.hot, replies...); !s.w.allFresh(replies) {
		s.hotWaiting++
		return
	}
	r.answerHot()
	s.w.hotHits.flush()
}

// mgetHot puts MGET's reply together from MGETs of one key, as no two MGETs need be alike.
func (s *session) mgetHot(call *command.Call) bool {
	w := s.w
	found := w.found[:0]
	for keys := range slices.Chunk(call.Args[1:], hotcache.Lookahead) {
		var room [hotcache.Lookahead][]byte
		singles := room[:len(keys)]
		w.scratch = w.scratch[:0]
		for i, key := range keys {
			start := len(w.scratch)
			w.scratch = appendSingleMGET(w.scratch, key)
			singles[i] = w.scratch[start:]
		}
		wanted := len(found) + len(singles)
		if found = w.hot.Find(found, singles, s.who); len(found) < wanted {
			return false
		}
		w.found = found
	}
	s.startHot(found, call.Raw)
	return true
}

// arrayOfOne starts the reply to an MGET of one key.
const arrayOfOne = "*1\r\n"

func appendSingleMGET(raw, key []byte) []byte {
	return redcon.AppendBulk(append(raw, "*2\r\n$4\r\nMGET\r\n"...), key)
}

func asRule(kept any) *rule {
	rule, _ := kept.(*rule)
	return rule
}

// allFresh reports whether hot_staleness lets the replies be used without a barrier.
func (w *worker) allFresh(replies []*hotcache.Reply) bool {
	for _, reply := range replies {
		staleness := asRule(reply.Rule).HotStaleness
		for _, key := range reply.Keys[1:] {
			staleness = min(staleness, asRule(key.Rule).HotStaleness)
		}
		if staleness == 0 || !w.hot.Fresh(reply, staleness) {
			return false
		}
	}
	return true
}

func (r *request) answerHot() {
	w, frame := r.s.w, r.hot[r.followers].Frame()
	w.hot.PrefetchFrames(r.hot)
	for _, reply := range r.hot {
		w.hotHits.add(asRule(reply.Rule))
		for _, key := range reply.Keys[1:] {
			w.hotHits.add(asRule(key.Rule))
		}
		// A key that lives longer is noted each second, when its reply is renewed.
		if asRule(reply.Rule).TTL < shortTTL {
			w.reads.Note(reply.Keys[0].Name)
		}
	}
	if len(r.raw) > 0 {
		frame = redcon.AppendArray(w.scratch[:0], len(r.hot))
		for _, reply := range r.hot {
			frame = append(frame, reply.Frame()[len(arrayOfOne):]...)
		}
		w.scratch = frame
	}
	for _, reply := range r.hot[:r.followers] {
		r.deliver(reply.Frame())
	}
	r.finish(frame)
}

// admit tells the hot cache of a read that goes to Redis, and takes its tickets.
func (s *session) admit(r *request, call *command.Call, keys []command.Key) {
	if s.own != nil || call.Has(command.Random) || s.mixesInWrites() || s.passesHotBy(call, r.rule) {
		return
	}
	for _, key := range keys {
		var ticket hotcache.Ticket
		rule, name := r.rule, call.Args[key.At]
		if len(keys) > 1 {
			rule = s.w.rules.match(s.id.DB, name)
		}
		if rule != nil && rule.Hot && !rule.Shadow {
			ticket = s.w.hot.Admit(name, s.id.DB, s.w.fieldTTLs && (rule.Type == mapping.Opaque || rule.RedisType() == "hash"), rule)
		}
		r.tickets = append(r.tickets, ticket)
	}
}

func (r *request) keepHot(frame []byte) {
	r.s.w.hot.Keep(r.tickets, r.info, r.raw, frame, r.s.who)
}

func (r *request) keepElementHot(i int, key, value []byte) {
	if i < len(r.tickets) && r.tickets[i].Valid() {
		w := r.s.w
		single := appendSingleMGET(w.scratch[:0], key)
		w.scratch = append(append(single, arrayOfOne...), value...)
		w.hot.Keep(r.tickets[i:i+1], r.info, single, w.scratch[len(single):], r.s.who)
	}
}
