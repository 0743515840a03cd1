package jobs

import (
	"bytes"
	"slices"
	"strings"

	"readthrough/internal/command"
	"readthrough/internal/resp"
	"readthrough/internal/store"
)

const usualProbeSize = 64

// Event is a client's write to a key that a trigger names.
type Event struct {
	Job *Job

	record
	command string
	// snapshot is the reply to Probe, or nil.
	snapshot []byte
}

// Events gives one Event for each trigger and key that the call would write.
// keys are the call's. It allocates nothing when there is none.
func (s *Set) Events(db int, call *command.Call, keys []command.Key) (events []*Event) {
	if call.Access <= command.Expire {
		return nil
	}
	var seen map[string]bool
	for _, place := range keys {
		key := call.Args[place.At]
		if place.Use == command.Consulted || len(key) > 0 && !s.firstBytes[key[0]] || seen[string(key)] {
			continue
		}
		name := ""
		for _, job := range s.triggers {
			if strings.HasPrefix(resp.View(key), job.prefix) && job.DB == db && matchGlob(job.Keys, key) && !store.Reserved(resp.View(key)) {
				name = string(key)
				written := record{key: name, kind: kindAfter(call.Name, &job.needs), result: name}
				events = append(events, &Event{Job: job, record: written, command: call.Name})
			}
		}
		if name != "" && len(keys) > 1 {
			if seen == nil {
				seen = map[string]bool{}
			}
			seen[name] = true
		}
	}
	return events
}

// kindAfter guesses a key's type from the command that wrote it.
func kindAfter(name string, n *needs) string {
	switch name {
	case "del", "unlink", "getdel":
		return kindNone
	case "sadd", "srem", "smove", "spop", "sdiffstore", "sinterstore", "sunionstore":
		return kindSet
	case "rpush", "rpushx", "rpop", "rpoplpush", "blpop", "brpop", "blmpop", "blmove", "brpoplpush", "sort":
		return kindList
	case "eval", "evalsha", "fcall", "rename", "renamenx", "copy", "restore":
		return n.likelyKind()
	}
	switch name := strings.TrimPrefix(name, "b"); {
	case name[0] == 'h':
		return kindHash
	case name[0] == 'l':
		return kindList
	case name[0] == 'x':
		return kindStream
	case name[0] == 'z' || strings.HasPrefix(name, "geo"):
		return kindZSet
	}
	return kindString
}

// Probe is the read to send right behind the write, so that the job sees the value
// that this write left and not a later one. It is nil if the job needs none.
func (e *Event) Probe() []byte {
	if !e.needsRead() {
		return nil
	}
	return resp.AppendCommand(make([]byte, 0, usualProbeSize), e.Job.needs.command(e.kind, e.key)...)
}

// Probed takes the reply to Probe, in either protocol. Without a good one, the key is read when the job runs.
func (e *Event) Probed(frame []byte) {
	if e.snapshot = nil; !resp.IsError(frame) {
		e.snapshot = bytes.Clone(frame)
	}
}

func (e *Event) needsRead() bool { return e.Job.needs.any() && e.kind != kindNone }

// useSnapshot reports whether the record now has all that the job needs.
func (e *Event) useSnapshot() bool {
	if e.snapshot == nil {
		return !e.needsRead()
	}
	leavesHash := strings.HasPrefix(e.command, "h") && !strings.HasSuffix(e.command, "del")
	return e.Job.needs.decode(&e.record, decodeFrame(e.snapshot), leavesHash)
}

// Happened keeps those of a write's events that its reply does not rule out.
func Happened(call *command.Call, reply []byte, events []*Event) []*Event {
	if !wrote(call, reply) {
		return nil
	}
	switch call.Name {
	case "blpop", "brpop", "blmpop", "lmpop", "bzpopmin", "bzpopmax", "bzmpop", "zmpop": // one key of several
		popped := string(resp.Text(resp.Split(reply)[0]))
		return slices.DeleteFunc(events, func(event *Event) bool { return event.key != popped })
	}
	return events
}

func wrote(call *command.Call, reply []byte) bool {
	if resp.IsError(reply) {
		return false
	}
	switch call.Name {
	case "eval", "evalsha", "fcall", "getset":
		return true
	case "set":
		if call.Mentions(3, "get") { // the reply is the old value
			return !call.Mentions(3, "nx") && !resp.IsNull(reply) || !call.Mentions(3, "xx") && resp.IsNull(reply)
		}
	case "setnx", "msetnx", "hsetnx", "renamenx", "del", "unlink", "move", "copy", "hdel", "sadd", "srem", "smove",
		"lpushx", "rpushx", "lrem", "zrem", "zremrangebylex", "zremrangebyrank", "zremrangebyscore", "zpopmin", "zpopmax":
		return !resp.IsBlank(reply)
	}
	return !resp.IsNull(reply)
}
