package jobs

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"readthrough/internal/command"
	"readthrough/internal/store"
)

var errNoCommand = errors.New("redis() needs a command")

// commandError is a failure of redis(), as opposed to one of the expression around it.
type commandError struct{ error }

func (e commandError) Unwrap() error { return e.error }

// noGroup is the group of a command without keys.
const noGroup = -1

// call is a command that a job has asked for, and may run.
type call struct {
	command.Call
	places []command.Key
	keys   []string // in the order of places
	group  int
	mappedKeys
}

// refusal says why a job may not run a command, if so.
func refusal(c *command.Call) error {
	name := strings.ToUpper(strings.ReplaceAll(c.Name, "|", " "))
	var reason string
	switch {
	case c.Blocks():
		reason = "it blocks"
	case c.Has(command.NamesKeys):
		reason = `a job finds its keys with "keys"`
	case c.Name == "move" || c.Name == "copy" && c.Mentions(3, "db"):
		reason = "a job stays in one database"
	case c.Kind == command.Shared || c.Kind == command.Script:
		return nil
	case c.Kind == command.Alone && strings.Contains(string(c.Args[0]), "."): // a module's
		return nil
	case c.Name == "unknown":
		name, reason = fmt.Sprintf("%.40q", c.Args[0]), "it is unknown, or for administration"
	case c.Kind == command.Alone || c.Kind == command.Local || c.Kind == command.Unannounced:
		reason = "it is for administration"
	default:
		reason = "it changes the state of a connection or of the server"
	}
	return fmt.Errorf("redis() refuses %s: %s", name, reason)
}

// parse checks the arguments of redis(), among which lists and maps are spread out.
func (e *Engine) parse(db int, values []any) (*call, error) {
	args, err := appendArguments(make([][]byte, 0, len(values)), values)
	if err != nil {
		return nil, err
	}
	if len(args) == 0 {
		return nil, errNoCommand
	}
	c := &call{Info: e.Commands().Lookup(args), Args: args, group: noGroup}
	if err := refusal(&c.Call); err != nil {
		return nil, err
	}
	c.places = c.AppendKeys(nil)
	switch {
	case !c.WellFormed():
		return nil, fmt.Errorf("wrong number of arguments for %s", strings.ToUpper(c.Name))
	case c.Kind == command.Alone && len(c.places) == 0:
		return nil, fmt.Errorf("redis() refuses %.40q: it is unknown, or names no key", args[0])
	}
	for i, place := range c.places {
		key := string(args[place.At])
		group := e.Topology.Group(key)
		switch {
		case store.Reserved(key):
			return nil, fmt.Errorf("keys that start with %s are the proxy's own", store.Prefix)
		case i > 0 && group != c.group:
			return nil, fmt.Errorf("the keys of %s are not in one slot or shard", strings.ToUpper(c.Name))
		}
		c.keys, c.group = append(c.keys, key), group
	}
	e.findMapped(db, c)
	return c, nil
}

func appendArguments(args [][]byte, values []any) (_ [][]byte, err error) {
	for _, value := range values {
		switch value := plain(value).(type) {
		case string:
			args = append(args, []byte(value))
		case []any:
			if args, err = appendArguments(args, value); err != nil {
				return nil, err
			}
		default:
			return nil, fmt.Errorf("argument %d of redis() is nil", len(args)+1)
		}
	}
	return args, nil
}

// hasEffect reports whether running the call twice, or in vain, would matter.
func (c *call) hasEffect() bool {
	return c.Writes() || c.Name == "publish" || c.Name == "spublish" || c.Name == "getex"
}

// route is a key on the call's node; any node serves a call without keys.
func (c *call) route() string {
	if len(c.keys) == 0 {
		return ""
	}
	return c.keys[0]
}

func newCmd[T string | []byte](ctx context.Context, words []T) *redis.Cmd {
	args := make([]any, len(words))
	for i, word := range words {
		args[i] = string(word)
	}
	return redis.NewCmd(ctx, args...)
}

func (c *call) cmd(ctx context.Context) *redis.Cmd { return newCmd(ctx, c.Args) }

// replyOf gives a reply as expressions see it: nil, an int, a string or a list.
func replyOf(cmd *redis.Cmd) (any, error) {
	if err := failure(cmd.Err()); err != nil {
		return nil, err
	}
	return withInts(cmd.Val()), nil
}

func withInts(reply any) any {
	switch reply := reply.(type) {
	case int64:
		return int(reply)
	case []any:
		for i, item := range reply {
			reply[i] = withInts(item)
		}
	}
	return reply
}

// failure drops the error that go-redis makes of a null reply.
func failure(err error) error {
	if errors.Is(err, redis.Nil) {
		return nil
	}
	return err
}

// isReply reports whether Redis sent the error, and so is still there.
func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}
