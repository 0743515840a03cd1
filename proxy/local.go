package proxy

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/redcon"

	"readthrough/internal/command"
	"readthrough/internal/resp"
)

// localCommand is one of the proxy's own commands.
type localCommand struct {
	usage, summary   string
	minArgs, maxArgs int
	// needs gives the command that the client must be permitted, if any.
	needs func(*Server, localCall) []string
	run   func(*Server, context.Context, localCall) ([]byte, error)
}

// localCall is the arguments of a local command, without its name.
type localCall struct {
	args  []string
	db    int
	resp3 bool
	// refusal gives Redis's error if the client may not run a command.
	refusal func(args []string) []byte
}

func needsFlush(*Server, localCall) []string { return []string{"FLUSHDB"} }

func localCommands() []localCommand {
	return []localCommand{
		{"RT.EXPLAIN key [field]", "The key's rule, SQL and TTL, and whether it matches MySQL now.", 1, 2, (*Server).readOf, (*Server).explain},
		{"RT.STATS", "Hit rates for each rule, and the health of Redis, MySQL and the binlog feed.", 0, 0, nil, (*Server).stats},
		{"RT.INVALIDATE rule", "Drop every key of the rule. Gives their number.", 1, 1, needsFlush, (*Server).invalidate},
		{"RT.RELOAD", "Read the mapping file again.", 0, 0, needsFlush, (*Server).reload},
		{"RT.RUN job", "Run a job over all its keys. Gives its results, then its errors.", 1, 1, needsFlush, (*Server).runJob},
		{"RT.JOBS", "Runs, failures, duration and last error of each job.", 0, 0, nil, (*Server).listJobs},
		{"RT.HELP", "This list.", 0, 0, nil, (*Server).help},
	}
}

// local runs an RT command.
func (s *session) local(call *command.Call) bool {
	for _, local := range localCommands() {
		if name, _, _ := strings.Cut(local.usage, " "); call.Is(0, name) {
			return s.runLocal(local, call)
		}
	}
	return s.forward(call, nil)
}

func (s *session) runLocal(local localCommand, call *command.Call) bool {
	if s.queued > 0 {
		return false
	}
	r, server, id := s.enqueue(call).hold(), s.w.server, s.id
	given := localCall{db: id.DB, resp3: id.RESP3}
	for _, arg := range call.Args[1:] {
		given.args = append(given.args, string(arg))
	}
	switch {
	case id.Locked:
		r.finish(resp.Error("NOAUTH Authentication required."))
	case len(given.args) < local.minArgs || len(given.args) > local.maxArgs:
		r.finish(resp.Error(fmt.Sprintf("ERR wrong number of arguments for '%s' command: use %s", call.Name, local.usage)))
	default:
		if call.Name == "rt.run" {
			r.block()
		}
		s.background(func(ctx context.Context) func() {
			given.refusal = func(args []string) []byte {
				needed := server.Commands().Parse(resp.AppendCommand(nil, args...))
				return server.permits.refusal(ctx, id, needed)
			}
			reply := server.answerLocal(ctx, local, given)
			return func() { r.finish(reply) }
		})
	}
	return true
}

func (s *Server) answerLocal(ctx context.Context, local localCommand, call localCall) []byte {
	if local.needs != nil {
		if refusal := call.refusal(local.needs(s, call)); refusal != nil {
			return refusal
		}
	}
	reply, err := local.run(s, ctx, call)
	if err != nil {
		return errorReply(err)
	}
	return reply
}

// lines is a reply that redis-cli prints without quotes or escapes.
func lines(texts []string) []byte {
	reply := redcon.AppendArray(nil, len(texts))
	for _, text := range texts {
		reply = redcon.AppendString(reply, text)
	}
	return reply
}

func (s *Server) help(context.Context, localCall) ([]byte, error) {
	var texts []string
	for _, local := range localCommands() {
		texts = append(texts, local.usage, "    "+local.summary)
	}
	return lines(texts), nil
}

func (s *Server) reload(ctx context.Context, _ localCall) ([]byte, error) {
	return []byte(resp.OK), s.Reload(ctx)
}

func (s *Server) invalidate(ctx context.Context, call localCall) ([]byte, error) {
	var names []string
	for _, plan := range s.Catalog().Plans {
		switch {
		case plan.Name != call.args[0]:
			names = append(names, plan.Name)
		case plan.OwnedByRedis || plan.Shadow:
			return nil, errors.New("the keys of a rule with owner: redis or mode: shadow are never dropped")
		default:
			dropped, err := s.Invalidate(ctx, plan)
			return redcon.AppendInt(nil, int64(dropped)), err
		}
	}
	return nil, fmt.Errorf("no rule is named %q; the rules are: %s", call.args[0], strings.Join(names, ", "))
}
