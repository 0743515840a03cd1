package proxy

import (
	"context"
	"time"

	"readthrough/internal/hotcache"
	"readthrough/internal/netloop"
	"readthrough/internal/resp"
	"readthrough/internal/upstream"
)

// session is one client's connection.
type session struct {
	w     *worker
	conn  *netloop.Conn
	guard resp.Guard
	// reachedAt is the proxy's address as the client knows it.
	reachedAt string

	// What Redis would know about the connection.
	id        upstream.Identity
	who       hotcache.Who
	labels    upstream.Labels
	replyMode replyMode
	tx        *transaction
	// known says that Redis has said whether this client is let in.
	known bool
	// stranger is a client that protected mode may have to turn away.
	stranger bool
	remote   bool
	// localOnly holds the settings by which Redis keeps commands from remote clients.
	localOnly map[string]bool
	// trusted is a client of the proxy's own ACL user, whose commands may carry ours along.
	trusted                   bool
	watching, tracking, wrote bool

	// Where its commands go: own if there is one, else route.
	route, namedTrial *upstream.Route
	purpose           upstream.Purpose
	own, detour       *upstream.Own
	// named is an idle connection that may still bear the client's labels.
	named *upstream.Own
	// inheritsDB says that the client's user could not select the database that it is in.
	pinned, tunnelled, inheritsDB bool
	blockedAt                     time.Duration
	batch                         *writeBatch
	// nextTrigger is for the request that is about to be enqueued.
	nextTrigger *trigger

	replyQueue

	// stalled says that the next command has to wait for something under way.
	stalled                 bool
	scheduled, redelivering bool
	// readsHot says that recent commands were hot reads, so that the next may be too.
	readsHot bool
	// alone says that the latest command is no part of a pipeline.
	alone bool
	// streaming says that the client does not wait for its replies before it sends more.
	streaming, corked bool
	// ended: the client sends no more. deaf: what it sends is ignored.
	ended, deaf, leaving, halfClosed, closed bool

	ctx    context.Context
	cancel context.CancelFunc
}

// Receive dispatches the whole commands in input, until one has to wait.
func (s *session) Receive(input []byte) (consumed int) {
	defer s.contain()
	if !s.redelivering {
		s.streaming = s.queued > 0 || s.stalled
		if s.corked {
			s.wake()
		}
	}
	for consumed < len(input) && !s.stalled && !s.deaf {
		if s.readsHot {
			consumed += s.readHotRun(input[consumed:])
			continue
		}
		size := s.receiveOne(input[consumed:])
		if size == 0 {
			break
		}
		consumed += size
	}
	s.w.flushCount()
	s.loadPutAside()
	s.sendBatch()
	if s.deaf {
		return len(input)
	}
	if s.stalled || s.ended || s.hotWaiting > 0 {
		s.wake()
	}
	return consumed
}

// receiveOne gives the length of the command that it took from input, or 0.
func (s *session) receiveOne(input []byte) int {
	if s.holds > 0 {
		s.stall()
		return 0
	}
	if s.tunnelled {
		return s.tunnel(input)
	}
	size, verdict := s.guard.Next(input)
	raw := input[:size]
	s.alone = size == len(input) && s.queued == 0 && !s.redelivering
	if verdict == resp.Inline {
		raw, verdict = inlineToArray(raw, s.guard.BeforeAuth)
	}
	switch verdict {
	case resp.Array:
		call := s.w.commands.ParseInto(&s.w.call, raw)
		if info := call.Info; s.dispatch(call) {
			s.w.count(info)
			return size
		}
		if s.tunnelled {
			return s.tunnel(input)
		}
		s.stall()
	case resp.Empty:
		s.replyMode.next()
		return size
	case resp.Foreign:
		return s.tunnel(input)
	default:
		if !s.known { // the limits on a command depend on it
			s.askAtDoor()
			s.stall()
		}
	}
	return 0
}

func inlineToArray(line []byte, beforeAuth bool) ([]byte, resp.Verdict) {
	args, balanced := resp.SplitInline(line)
	switch {
	case !balanced:
		return nil, resp.Foreign
	case len(args) == 0:
		return nil, resp.Empty
	}
	// Before AUTH, Redis takes a longer command as a line than as an array.
	raw := resp.AppendCommand(nil, args...)
	_, verdict := (&resp.Guard{BeforeAuth: beforeAuth}).Next(raw)
	return raw, verdict
}

func (s *session) stall() { s.stalled, s.progressed = true, false }

// wake has Run called at the end of this turn of the loop.
func (s *session) wake() {
	if !s.scheduled {
		s.scheduled = true
		s.w.loop.Defer(s)
	}
}

// retry says that something has happened for which a command may be waiting.
func (s *session) retry() {
	s.progressed = true
	s.wake()
}

// Run does whatever the latest replies and writes have made possible.
func (s *session) Run() {
	defer s.contain()
	s.scheduled = false
	if s.closed {
		return
	}
	s.releaseOwn()
	if s.stalled && s.progressed {
		s.stalled, s.redelivering = false, true
		s.conn.Redeliver()
		s.redelivering = false
	}
	s.cork()
	s.awaitBarrier()
	// A client that isn't reading must still be able to write, or both would wait for ever.
	s.conn.Pause(s.stalled && s.conn.Unconsumed() > backlog && s.conn.Unsent() == 0)
	if s.own != nil {
		s.own.Pause(s.backlogged())
	}
	if s.ended {
		s.finishUp()
	}
}

// cork holds back the first replies to a pipeline that takes several round trips
// to Redis, so that they all leave in one write. Nothing waits behind MySQL or a script.
func (s *session) cork() {
	s.corked = s.queued > 0 && !s.streaming && s.own == nil && s.purpose == upstream.Commands && s.holds == 0
	s.conn.Cork(s.corked)
}

// Ended implements netloop.Handler. Commands already received still run, as on Redis.
func (s *session) Ended() {
	s.ended = true
	s.wake()
}

// Drained implements netloop.Handler.
func (s *session) Drained() { s.retry() }

func (s *session) finishUp() {
	switch {
	case s.blocked > 0 || s.tunnelled && !s.stalled:
		s.leave()
	case s.queued == 0 && !s.stalled:
		s.hangUp()
	}
}

// hangUp closes the connection once the replies so far have been sent.
func (s *session) hangUp() {
	if s.closed {
		return
	}
	s.closed, s.deaf = true, true
	for _, own := range []*upstream.Own{s.own, s.detour} {
		if own != nil {
			own.Close()
		}
	}
	s.own, s.detour = nil, nil
	s.dropTrialName()
	s.dropIdleName()
	if s.cancel != nil {
		s.cancel()
	}
	s.conn.Pause(false)
	s.conn.WhenSent(s.close)
}

func (s *session) close() {
	s.hangUp()
	if _, open := s.w.sessions[s]; open {
		delete(s.w.sessions, s)
		s.conn.Close()
		s.w.server.countClient(-1)
	}
}

// contain is deferred wherever the loop enters a session, so that a panic ends only this one.
func (s *session) contain() {
	if cause := recover(); cause != nil {
		s.w.server.reportPanic(cause)
		s.close()
	}
}

// background runs work on a goroutine, and then what it returns on the loop,
// unless the session has closed. The context ends when it does.
func (s *session) background(work func(context.Context) (then func())) {
	if s.ctx == nil {
		s.ctx, s.cancel = context.WithCancel(context.Background())
	}
	go func(ctx context.Context) {
		then := s.close
		defer func() {
			if cause := recover(); cause != nil {
				s.w.server.reportPanic(cause)
			}
			s.w.loop.Post(netloop.Func(func() {
				defer s.contain()
				if !s.closed {
					then()
				}
			}))
		}()
		then = work(ctx)
	}(s.ctx)
}
