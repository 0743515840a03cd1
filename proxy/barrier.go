package proxy

// A hot read waits for a barrier, and is then answered from the cache or forwarded after all.

// awaitBarrier asks for a PING for the hot reads at the head of the queue. One that
// is behind a forwarded read waits for it, or it could show an older state than that did.
func (s *session) awaitBarrier() {
	if s.hotWaiting == 0 || s.inBarrier {
		return
	}
	for r := s.head; r != nil && (r.done || len(r.hot) > 0); r = r.next {
		if !r.done {
			r.covered, s.inBarrier = true, true
			for _, reply := range r.hot {
				s.w.hot.Cover(reply)
			}
		}
	}
	if s.inBarrier {
		s.w.hot.Await(s)
	}
}

// BarrierPassed implements hotcache.Waiter.
func (s *session) BarrierPassed() {
	defer s.contain()
	s.inBarrier = false
	for !s.closed && s.head != nil && s.head.covered && s.head.hotIsCurrent() {
		s.hotWaiting -= 1 + int(s.head.followers)
		s.head.answerHot()
	}
	s.w.hotHits.flush()
	if s.head != nil && s.head.covered {
		s.forwardHotReads()
	}
	if s.hotWaiting > 0 {
		s.wake()
	}
}

func (r *request) hotIsCurrent() bool {
	for _, reply := range r.hot {
		if !r.s.w.hot.Current(reply) {
			return false
		}
	}
	return true
}

// BarrierSkipped implements hotcache.Waiter.
func (s *session) BarrierSkipped() {
	defer s.contain()
	s.inBarrier = false
	s.forwardHotReads()
}

// forwardHotReads sends the reads that wait for a barrier to Redis after all. It comes
// before any later read goes there: were one of them forwarded afterwards, because its
// key had changed, it could show a newer state than the later read did.
func (s *session) forwardHotReads() {
	for r := s.head; s.hotWaiting > 0 && !s.closed; r = r.next {
		if r.done || len(r.hot) == 0 {
			continue
		}
		r.separateFollowers()
		raw, rule := r.raw, asRule(r.hot[0].Rule)
		if len(raw) == 0 {
			raw = r.hot[0].Command()
		}
		clear(r.hot)
		r.hot, r.covered = r.hot[:0], false
		s.hotWaiting--
		s.sendReadLate(r, raw, rule)
	}
}

// separateFollowers gives each further command of a hot request a request of its own.
func (r *request) separateFollowers() {
	for s := r.s; r.followers > 0; r.followers-- {
		own := s.newRequest()
		own.hot, own.mappedRead = append(own.hot, r.hot[r.followers]), true
		if own.next, r.next = r.next, own; s.tail == r {
			s.tail = own
		}
		s.mappedReads++
	}
}
