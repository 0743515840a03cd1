package upstream

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"readthrough/internal/sleep"
)

// follower makes one node's go-redis client follow redirections. go-redis's own
// ClusterClient also sends a command again when its reply is lost, which would
// double a job's INCR.
type follower struct {
	cluster *cluster
	node    *Node
	db      int
}

func (f follower) DialHook(next redis.DialHook) redis.DialHook { return next }

func (f follower) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return f.chaseCommand(ctx, cmd, next(ctx, cmd))
	}
}

func (f follower) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		if err == nil {
			return nil
		}
		if cmds[0].Name() != "multi" {
			for _, cmd := range cmds {
				cmd.SetErr(f.chaseCommand(ctx, cmd, cmd.Err()))
			}
			return firstError(cmds)
		}
		queued := cmds[1 : len(cmds)-1]
		return f.chase(ctx, refusalOf(queued, err), func(conn *redis.Conn) error {
			for _, cmd := range queued {
				cmd.SetErr(nil)
			}
			_, err := conn.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.BatchProcess(ctx, queued...) })
			return refusalOf(queued, err)
		})
	}
}

// refusalOf returns the redirection behind an aborted transaction, or else err.
func refusalOf(queued []redis.Cmder, err error) error {
	if redis.IsExecAbortError(err) {
		for _, cmd := range queued {
			if _, ok := redirectionOf(cmd.Err()); ok {
				return cmd.Err()
			}
		}
	}
	return err
}

func firstError(cmds []redis.Cmder) error {
	for _, cmd := range cmds {
		if cmd.Err() != nil {
			return cmd.Err()
		}
	}
	return nil
}

func redirectionOf(err error) (redirection, bool) {
	if reply, ok := errors.AsType[redis.Error](err); ok {
		return parseRedirection(reply.Error())
	}
	return redirection{}, false
}

func (f follower) chaseCommand(ctx context.Context, cmd redis.Cmder, err error) error {
	if err == nil {
		return nil
	}
	return f.chase(ctx, err, func(conn *redis.Conn) error { return conn.Process(ctx, cmd) })
}

// chase calls attempt on one node after another for as long as err, and then
// attempt's result, is a redirection.
func (f follower) chase(ctx context.Context, err error, attempt func(*redis.Conn) error) error {
	node, deadline := f.node, time.Now().Add(redirectTimeout)
	for count := 0; ; count++ {
		r, ok := redirectionOf(err)
		if !ok || time.Now().After(deadline) {
			return err
		}
		next := f.cluster.next(node, r)
		if (next == nil || count >= immediateRedirects) && !sleep.For(ctx, redirectPause(count)) {
			return err
		}
		// Keys that are split may be on either side later, so start from the owner.
		node = cmp.Or(next, f.node)
		conn := node.Client(f.db).Conn()
		if err = nil; next != nil && r.ask {
			err = conn.Do(ctx, "ASKING").Err()
		}
		if err == nil {
			err = attempt(conn)
		}
		_ = conn.Close()
	}
}
