package invalidate

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"readthrough/internal/binlog"
	"readthrough/internal/sleep"
	"readthrough/internal/store"
)

var errRewound = errors.New("a checkpoint has gone back in time")

// keeper keeps one ledger for a term.
type keeper struct {
	term   *term
	ledger store.Ledger
	conn   *store.LedgerConn
	ours   ruleSet
	index  index

	others  map[string]ruleSet // by name; only those that share keys with us have claims
	written binlog.Position
}

func (t *term) newKeeper(ledger store.Ledger) *keeper {
	ours := t.group.rules(ledger.DB)
	return &keeper{term: t, ledger: ledger, conn: ledger.Open(), ours: ours, index: newIndex(ours), others: map[string]ruleSet{}}
}

// names returns the groups on record.
func (k *keeper) names(ctx context.Context) (names []string, err error) {
	fields, err := k.conn.Fields(ctx)
	for _, field := range fields {
		if name, ok := strings.CutPrefix(field, rulesField); ok {
			names = append(names, name)
		}
	}
	return names, err
}

// load leaves value alone if the field is missing or damaged: such a record vouches for nothing.
func (k *keeper) load(ctx context.Context, field string, value any) error {
	text, err := k.conn.Get(ctx, field)
	_ = json.Unmarshal([]byte(text), value)
	return err
}

func (k *keeper) record(ctx context.Context, name string) (record, error) {
	r := record{name: name}
	if err := k.load(ctx, rulesField+name, &r.ruleSet); err != nil {
		return r, err
	}
	err := k.load(ctx, checkpointField+name, &r.checkpoint)
	return r, err
}

func (k *keeper) records(ctx context.Context) ([]record, error) {
	names, err := k.names(ctx)
	records := make([]record, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		records[i], err = k.record(ctx, names[i])
	}
	return records, err
}

// run saves the checkpoint at each tick and at the end. If the node is lost, the checkpoint
// stays where it was, and the term ends when the node is back so that the next one replays from there.
func (k *keeper) run(ctx context.Context) error {
	defer func() { k.conn.Close() }()
	for !k.term.isLost(k.ledger.Node) {
		running := sleep.For(ctx, tick)
		// Cancelling a command would cost the connection, and with it the last checkpoint.
		limit := askTimeout
		if !running {
			limit = tick
		}
		round, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
		err := k.update(round)
		cancel()
		switch {
		case errors.Is(err, errRewound):
			return err
		case err != nil:
			k.term.lose(k.ledger.Node, err)
		case !running:
			return nil
		}
	}
	for ctx.Err() == nil {
		k.conn.Close()
		k.conn = k.ledger.Open()
		probe, cancel := context.WithTimeout(ctx, tick)
		_, err := k.conn.Fields(probe)
		cancel()
		if err == nil {
			return k.term.lostBy(k.ledger.Node)
		}
		sleep.For(ctx, startingPoll)
	}
	return nil
}

// update writes the checkpoint if it has moved or been flushed, and takes over from groups that are gone.
func (k *keeper) update(ctx context.Context) error {
	names, err := k.names(ctx)
	if err != nil {
		return err
	}
	set, remove, err := k.inherit(ctx, names)
	if err != nil {
		return err
	}
	name := k.term.group.name
	var stored checkpoint
	if err := k.load(ctx, checkpointField+name, &stored); err != nil {
		return err
	}
	if !stored.Position.IsZero() && stored.Position.Before(k.written) { // SWAPDB, or a snapshot loaded without a restart
		return errRewound
	}
	next, ok := k.term.checkpoint(k.ours)
	if !ok || k.term.mayHaveMissed(k.ledger.Node) { // in this order: a failed drop loses its node before it lets the position pass
		return nil
	}
	if !slices.Contains(names, name) {
		set[rulesField+name] = encode(k.ours)
	}
	if encode(next) != encode(stored) {
		set[checkpointField+name] = encode(next)
	}
	written, err := k.conn.Write(ctx, set, remove...)
	if written {
		k.written = next.Position
	}
	return err
}

// inherit requests the sweeps that departed groups leave us, and returns the edits that strike their claims.
func (k *keeper) inherit(ctx context.Context, names []string) (set map[string]string, remove []string, err error) {
	set = map[string]string{}
	for _, name := range names {
		if name == k.term.group.name {
			continue
		}
		theirs, seen := k.others[name]
		if !seen {
			if err := k.load(ctx, rulesField+name, &theirs); err != nil {
				return nil, nil, err
			}
		}
		owed := debt{}
		left := k.index.inherit(theirs, owed)
		if len(left) == len(theirs.Claims) {
			k.others[name] = ruleSet{}
			continue
		}
		if k.others[name] = theirs; !k.term.Store.Vacant(ctx, name) {
			continue
		}
		k.term.sweeper.request(owed, k.term.backlog.fenced())
		remove = append(remove, rulesField+name, checkpointField+name)
		if len(left) > 0 {
			remnant := digest(name, left)
			set[rulesField+remnant] = encode(ruleSet{theirs.Server, left})
			if set[checkpointField+remnant], err = k.conn.Get(ctx, checkpointField+name); err != nil {
				return nil, nil, err
			}
		}
	}
	return set, remove, nil
}
