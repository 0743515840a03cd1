package readthrough

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Lua takes a few thousand arguments in one call, and Redis sends a long command over several reads.
func TestCommandsWithManyArguments(t *testing.T) {
	t.Parallel()
	r := newRig(t, shopRules+`
  everyone: {key: everyone, field: "{id}", type: string, table: person, columns: [name]}`)
	const count = 5_000
	for _, test := range wideCommands(count) {
		r.direct.do("FLUSHALL")
		require.Equal(t, test.head, strings.Fields(r.client.do(test.lines...))[0], test.name)
	}
}

type wideCommand struct {
	name, head string
	lines      []string
}

func wideCommands(count int) []wideCommand {
	each := func(format string) (parts []string) {
		for id := 1; id <= count; id++ {
			parts = append(parts, fmt.Sprintf(format, id))
		}
		return parts
	}
	wide := func(start, format, head string, size int) wideCommand {
		return wideCommand{strings.Fields(start)[0], fmt.Sprint(head, size), []string{start + " " + strings.Join(each(format), " ")}}
	}
	return []wideCommand{
		wide("MGET", "name:%d", "*", count),
		wide("EXISTS", "name:%d", ":", people),
		wide("SUNION", "set:%d", "*", collectors+3),
		wide("HMGET everyone", "%d", "*", count),
		wide("HSET everyone", "%d x", ":", count-people),
		wide("SADD set:1", "%d", ":", count),
		wide("DEL", "name:%d", ":", 0),
		{"MULTI", fmt.Sprint("*", count), transaction(each("INCR visits:%d")...)},
	}
}
