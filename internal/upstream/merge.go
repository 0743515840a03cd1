package upstream

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/tidwall/redcon"

	"readthrough/internal/resp"
)

// mergeFirst is for commands to which every node gives the same reply.
func mergeFirst(g *gather) []byte {
	if failure := g.failure(); failure != nil {
		return failure
	}
	return append(g.out, g.replies[0]...)
}

func mergeSum(g *gather) []byte { return fold(g, func(a, b int64) int64 { return a + b }) }

func mergeLeast(g *gather) []byte { return fold(g, func(a, b int64) int64 { return min(a, b) }) }

func fold(g *gather, combine func(a, b int64) int64) []byte {
	if failure := g.failure(); failure != nil {
		return failure
	}
	return appendFolded(g.out, g.replies, combine)
}

// appendFolded combines integers, also place by place inside arrays. Of anything else it takes the first.
func appendFolded(out []byte, frames [][]byte, combine func(a, b int64) int64) []byte {
	if total, ok := resp.Int(frames[0]); ok {
		for _, frame := range frames[1:] {
			number, _ := resp.Int(frame)
			total = combine(total, number)
		}
		return redcon.AppendInt(out, total)
	}
	if !resp.IsAggregate(frames[0]) {
		return append(out, frames[0]...)
	}
	columns := make([][][]byte, len(resp.Split(frames[0])))
	for _, frame := range frames {
		for i, element := range resp.Elements(frame) {
			if i < len(columns) {
				columns[i] = append(columns[i], element)
			}
		}
	}
	out = append(out, frames[0][:headerSize(frames[0])]...)
	for _, column := range columns {
		out = appendFolded(out, column, combine)
	}
	return out
}

func headerSize(aggregate []byte) int { return bytes.IndexByte(aggregate, '\n') + 1 }

// mergeJoined makes one array of all the nodes' elements.
func mergeJoined(g *gather) []byte {
	if failure := g.failure(); failure != nil {
		return failure
	}
	var elements [][]byte
	for _, reply := range g.replies {
		elements = append(elements, resp.Split(reply)...)
	}
	return resp.Join(elements)
}

// mergeByKey puts the elements of each part's array back in the order of the keys.
func mergeByKey(g *gather) []byte {
	if failure := g.failure(); failure != nil {
		return failure
	}
	for i, reply := range g.replies {
		g.replies[i] = reply[headerSize(reply):]
	}
	out := redcon.AppendArray(slices.Grow(g.out, len(g.received)), len(g.partOf))
	for _, i := range g.partOf {
		var framer resp.Framer
		size, _ := framer.Next(g.replies[i])
		out, g.replies[i] = append(out, g.replies[i][:size]...), g.replies[i][size:]
	}
	return out
}

// mergeRandom takes any reply that is not null.
func mergeRandom(g *gather) []byte {
	if failure := g.failure(); failure != nil {
		return failure
	}
	rand.Shuffle(len(g.replies), func(i, j int) { g.replies[i], g.replies[j] = g.replies[j], g.replies[i] })
	return append(g.out, g.replies[max(0, slices.IndexFunc(g.replies, func(reply []byte) bool { return !resp.IsNull(reply) }))]...)
}

// mergeKill takes the reply of a node that was running a script.
func mergeKill(g *gather) []byte {
	return append(g.out, g.replies[max(0, slices.IndexFunc(g.replies, func(reply []byte) bool { return !resp.HasCode(reply, "NOTBUSY") }))]...)
}
