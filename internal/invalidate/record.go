package invalidate

import (
	"encoding/json"
	"slices"

	"readthrough/internal/binlog"
)

// A ledger has two fields for each group, named by these prefixes and the group's name.
const (
	rulesField      = "rules:" // never changes under one name
	checkpointField = "at:"
)

// ruleSet is the rules under which a group has stored keys in one database.
type ruleSet struct {
	Server string  `json:"server,omitempty"` // whose binlog the group follows
	Claims []claim `json:"claims"`
}

// checkpoint says that every change before Position has been applied, but for the sweeps in Owed.
type checkpoint struct {
	Position binlog.Position `json:"position,omitzero"`
	// Owed has, for a claim's ID, the Redis types of earlier rules to sweep with it.
	Owed map[string][]string `json:"owed,omitempty"`
}

// record is all that a ledger says of one group, which may be long gone.
type record struct {
	name string
	ruleSet
	checkpoint
}

func encode(value any) string {
	text, _ := json.Marshal(value) // these types cannot fail
	return string(text)
}

// rules returns the group's rules in one database.
func (g *group) rules(db int) ruleSet {
	claims := slices.DeleteFunc(slices.Clone(g.claims), func(c claim) bool { return c.db != db })
	return ruleSet{Server: g.serverID, Claims: claims}
}

// debt is a sweep of a plan, by index, with the Redis types that its keys had under other rules.
type debt map[int][]string

func (d debt) add(plan int, types ...string) {
	merged := slices.Concat(d[plan], types)
	slices.Sort(merged)
	d[plan] = slices.Compact(merged)
}

// index finds a rule set's claims by their keys.
type index struct {
	server string
	byKeys map[string][]claim
}

func newIndex(rules ruleSet) index {
	byKeys := map[string][]claim{}
	for _, c := range rules.Claims {
		byKeys[c.Keys] = append(byKeys[c.Keys], c)
	}
	return index{rules.Server, byKeys}
}

// compare sorts our claims on the keys of another group's claim: either one of them is the same rule
// over the same server, or they all conflict with it.
func (x index) compare(theirServer string, theirs claim) (same *claim, conflicting []claim) {
	ours := x.byKeys[theirs.Keys]
	sameServer := theirServer == x.server || theirServer == "" || x.server == ""
	if i := slices.IndexFunc(ours, theirs.same); i >= 0 && sameServer {
		return &ours[i], nil
	}
	return nil, ours
}

// resume works out from one ledger where to read from, and adds to owed what reading cannot make up for.
// For a rule that the ledger has never heard of, the keys are adopted as they are at fallback.
func resume(ours ruleSet, records []record, fallback binlog.Position, owed debt) binlog.Position {
	x := newIndex(ours)
	newest, doubted := map[int]record{}, debt{}
	for _, r := range records {
		for _, theirs := range r.Claims {
			same, conflicting := x.compare(r.Server, theirs)
			for _, c := range conflicting {
				doubted.add(c.plan, theirs.Type)
			}
			if same == nil {
				continue
			}
			if best, found := newest[same.plan]; !found || best.Position.Before(r.Position) {
				newest[same.plan] = r
			}
		}
	}
	var from binlog.Position
	for i, c := range ours.Claims {
		r, recorded := newest[c.plan]
		if types, ok := r.Owed[c.ID]; ok {
			owed.add(c.plan, types...)
		}
		if types, conflict := doubted[c.plan]; conflict && !recorded {
			owed.add(c.plan, types...)
		}
		if r.Position.IsZero() {
			r.Position = fallback
			if recorded && ours.Server != "" { // stored while nobody followed the binlog
				owed.add(c.plan)
			}
		}
		if i == 0 || r.Position.Before(from) {
			from = r.Position
		}
	}
	return from
}

// inherit takes over from a group that has no proxy left. It adds to owed our rules whose keys that group
// may have filled in its own way, and returns the claims that are no concern of ours: the group may come back.
func (x index) inherit(gone ruleSet, owed debt) (left []claim) {
	for _, theirs := range gone.Claims {
		same, conflicting := x.compare(gone.Server, theirs)
		for _, c := range conflicting {
			owed.add(c.plan, theirs.Type)
		}
		// Without the binlog we cannot carry a position forward.
		if len(conflicting) == 0 && (same == nil || x.server == "" && gone.Server != "") {
			left = append(left, theirs)
		}
	}
	return left
}
