package upstream

import (
	"strconv"

	"readthrough/internal/resp"
)

// Watcher is told what a Tracking connection learns.
type Watcher interface {
	// Changed names a key that changed in some database.
	Changed(key []byte)
	// Flushed says that any key may have changed.
	Flushed()
	// TrackingLost says that the connection is gone, or that Redis refused to track.
	TrackingLost()
}

// Tracking is a connection, under the proxy's identity, on which one node
// announces changes to the keys that were read through it.
type Tracking struct {
	pipe    *pipe
	watcher Watcher
	db      int
}

// Track opens a Tracking connection. It uses the default mode: under BCAST a
// reply can overtake an invalidation.
func (l *Lanes) Track(node *Node, watcher Watcher) *Tracking {
	t := &Tracking{watcher: watcher}
	t.pipe = l.dial(node, l.topology.Self(0, true), t)
	t.require("CLIENT", "TRACKING", "ON")
	return t
}

// Select makes the commands that follow run in db.
func (t *Tracking) Select(db int) {
	if t.db != db {
		t.db = db
		t.require("SELECT", strconv.Itoa(db))
	}
}

// Send sends one raw command.
func (t *Tracking) Send(raw []byte, to Receiver) {
	t.pipe.conn.Cork(false)
	t.pipe.send(raw, to)
}

// SendSoon is Send for a command that can wait for another, or for the loop's next tick.
func (t *Tracking) SendSoon(raw []byte, to Receiver) {
	if t.pipe.conn.Unsent() == 0 {
		t.pipe.conn.Cork(true)
	}
	t.pipe.send(raw, to)
}

// Close ends the connection, and tells the watcher.
func (t *Tracking) Close() { t.pipe.end(nil) }

func (t *Tracking) require(args ...string) {
	t.Send(resp.AppendCommand(nil, args...), ReplyFunc(func(frame []byte) {
		if frame != nil && resp.IsError(frame) {
			t.Close()
		}
	}))
}

func (t *Tracking) intercept(frame []byte) bool {
	if frame[0] != '>' {
		return t.pipe.waiting.len() == 0
	}
	if parts := resp.Split(frame); len(parts) == 2 && string(resp.Text(parts[0])) == "invalidate" {
		if resp.IsNull(parts[1]) {
			t.watcher.Flushed()
		}
		for _, key := range resp.Elements(parts[1]) {
			t.watcher.Changed(resp.Text(key))
		}
	}
	return true
}

func (t *Tracking) drained() {}

func (t *Tracking) lost(bool) { t.watcher.TrackingLost() }
