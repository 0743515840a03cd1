package upstream

import (
	"slices"

	"github.com/tidwall/redcon"

	"readthrough/internal/command"
	"readthrough/internal/resp"
)

// splitting returns how a command is cut up by key: the number of arguments that
// each key has, and how the replies merge. With no merger it can't be.
func splitting(name string) (step int, merge merger) {
	switch name {
	case "mget":
		return 1, mergeByKey
	case "del", "unlink", "exists", "touch":
		return 1, mergeSum
	case "mset":
		return 2, mergeFirst
	default:
		return 0, nil
	}
}

// split sends a call whose keys are of several groups, which groupOf has just listed.
func (r *Route) split(call *command.Call, to Receiver) {
	step, merge := splitting(call.Name)
	switch {
	case merge == nil:
		r.lanes.answer(to, []byte(crossSlot))
	case (len(call.Args)-1)%step != 0:
		r.lanes.answer(to, resp.Error("ERR wrong number of arguments for '"+call.Name+"' command"))
	case r.order != nil:
		r.splitByKey(call, step, merge, to)
	default:
		r.splitByShard(call, step, merge, to)
	}
}

// splitByKey makes one command of each key. Few keys share a slot, and a
// command with one key is never told to wait for a migration.
func (r *Route) splitByKey(call *command.Call, step int, merge merger, to Receiver) {
	s := &r.lanes.scratch
	g := r.lanes.gather(len(s.groups), merge, to)
	s.raw = redcon.AppendBulk(redcon.AppendArray(s.raw[:0], 1+step), call.Args[0])
	head := len(s.raw)
	for i, group := range s.groups {
		s.raw = s.raw[:head]
		for _, arg := range call.Args[1+i*step:][:step] {
			s.raw = redcon.AppendBulk(s.raw, arg)
		}
		g.partOf = append(g.partOf, i)
		r.order.send(&parcel{raw: s.raw, group: group, writes: call.Writes()}, &g.parts[i])
	}
}

// splitByShard makes one command for each shard that has any of the keys.
func (r *Route) splitByShard(call *command.Call, step int, merge merger, to Receiver) {
	s := &r.lanes.scratch
	s.shards = s.shards[:0]
	for _, shard := range s.groups {
		if !slices.Contains(s.shards, shard) {
			s.shards = append(s.shards, shard)
		}
	}
	g := r.lanes.gather(len(s.shards), merge, to)
	g.partOf = append(g.partOf, s.groups...)
	for part, shard := range s.shards {
		s.args = append(s.args[:0], call.Args[0])
		for i, group := range s.groups {
			if group == shard {
				s.args, g.partOf[i] = append(s.args, call.Args[1+i*step:][:step]...), part
			}
		}
		s.raw = resp.AppendCommand(s.raw[:0], s.args...)
		r.dispatch(&parcel{raw: s.raw, group: shard}, &g.parts[part])
	}
}
