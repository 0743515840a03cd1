package upstream

import (
	"crypto/sha256"
	"fmt"
	"net"
	"strconv"

	"github.com/tidwall/redcon"

	"readthrough/internal/resp"
)

// Announce sets the host:port at which the holder reaches the proxy. A
// cluster-aware client is told that one master at that address has every slot.
func (o *Own) Announce(addr string) {
	if o.conductor != nil {
		o.conductor.announced = addr
	}
}

// describesCluster reports whether a command's reply would lead a client to the nodes themselves.
func describesCluster(name string) bool {
	switch name {
	case "cluster|slots", "cluster|shards", "cluster|nodes", "cluster|myid", "cluster|replicas", "cluster|slaves":
		return true
	default:
		return false
	}
}

// describeCluster replaces a node's reply, which has shown that the client may ask.
func (c *conductor) describeCluster(name string, to Receiver) Receiver {
	return rewrite{to, func(frame []byte) []byte {
		if resp.IsError(frame) && !resp.HasCode(frame, "ERR Unknown node") {
			return frame
		}
		return appendDescription(nil, name, c.announced, c.own.id.RESP3)
	}}
}

func appendDescription(out []byte, name, addr string, resp3 bool) []byte {
	host, portText, _ := net.SplitHostPort(addr)
	port, err := strconv.Atoi(portText)
	if err != nil {
		return resp.Error("ERR readthrough: a cluster-aware client needs a TCP address; set --cluster-announce")
	}
	id := fmt.Sprintf("%.20x", sha256.Sum256([]byte(addr)))
	var description any
	switch name {
	case "cluster|slots":
		description = []any{[]any{0, slotCount - 1, []any{host, port, id, pairs{}}}}
	case "cluster|shards":
		node := pairs{"id", id, "port", port, "ip", host, "endpoint", host, "role", "master", "replication-offset", 0, "health", "online"}
		description = []any{pairs{"slots", []any{0, slotCount - 1}, "nodes", []any{node}}}
	case "cluster|nodes":
		description = fmt.Sprintf("%s %s:%d@0 myself,master - 0 0 1 connected 0-%d\n", id, host, port, slotCount-1)
	case "cluster|myid":
		description = id
	default:
		description = []any{}
	}
	return appendValue(out, description, resp3)
}

// pairs is a map, as names and values in turn.
type pairs []any

func appendValue(out []byte, value any, resp3 bool) []byte {
	var elements []any
	switch value := value.(type) {
	case int:
		return redcon.AppendInt(out, int64(value))
	case string:
		return redcon.AppendBulkString(out, value)
	case []any:
		out, elements = redcon.AppendArray(out, len(value)), value
	case pairs:
		if elements = value; resp3 {
			out = fmt.Appendf(out, "%%%d\r\n", len(value)/2)
		} else {
			out = redcon.AppendArray(out, len(value))
		}
	}
	for _, element := range elements {
		out = appendValue(out, element, resp3)
	}
	return out
}
