// Package command holds the facts about Redis commands. Where a command may
// travel and what it does to a mapped key come from this package's own table;
// arity and key positions come from the server's COMMAND reply.
//
// A Table and its Infos are immutable. A Call borrows its caller's buffer.
package command

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/tidwall/redcon"
)

// Kind says what a command needs of the connection that carries it.
type Kind uint8

// The kinds.
const (
	Alone    Kind = iota // admin or unknown: a connection to itself while it runs
	Shared               // stateless and prompt: any lane
	Script               // stateless, but may run long: a lane for scripts
	Blocking             // waits for another client
	Pinning              // changes or reveals the connection for good
	Tunnel               // what follows it is not one reply for each command
	Tracking
	Monitor
	Subscribe // also the unsubscribing commands
	Auth
	Hello
	Select
	Label // CLIENT SETNAME and SETINFO
	ReplyMode
	Reset
	Quit
	Multi
	Exec
	Discard
	Watch
	Unwatch
	Wait
	Pause
	Unpause
	Unannounced // changes what reads give, with no invalidation: SWAPDB, ACL edits
	Local       // the proxy's own RT commands
)

// Access says what a command does to the values of its keys.
type Access uint8

// The kinds of access.
const (
	Unrelated Access = iota // neither reads nor writes a value
	Peek                    // asks about the cache, and must not load
	Read                    // reads values, with no side effect
	Fetch                   // needs values loaded, and leaves them alone, but is no plain read
	Expire                  // sets a TTL
	Replace                 // writes or deletes whole values
	Swap                    // reads a value, then replaces or moves it
	Modify                  // writes part of a value; for each key, its KeyUse says how
	Push                    // adds to the end of a list
	Arbitrary               // may do anything to its keys
)

// Trait is a further fact about a command.
type Trait uint16

// The traits.
const (
	Relative     Trait = 1 << iota // doing it twice differs from doing it once
	Random                         // its reply may differ while the value does not
	Vague                          // its reply to a missing key need not be blank
	NamesKeys                      // its reply holds key names
	Unguardable                    // runs on a key of any type, or reaches keys that it does not name
	WhileBusy                      // is for ending a script that runs too long
	OneField                       // the third argument is a hash field
	Fields                         // all arguments from the third are hash fields
	Pairs                          // fields and values follow the key
	Counted                        // "FIELDS n" comes before its hash fields
	CountedPairs                   // the same, with a value after each field
	Varying                        // the permission that it needs on a key depends on its other arguments
)

// Info describes a command or subcommand.
type Info struct {
	// Name is in lower case, as "get" or "client|id"; "unknown" for the rest.
	Name   string
	Kind   Kind
	Access Access
	// Index is below Table.Len, and is this command's alone.
	Index int

	traits      Trait
	arity       int
	keySpecs    []keySpec
	subcommands map[string]*Info
	// byName says that a command's first argument is enough to lead here.
	byName bool
}

func (i *Info) goesBy(name []byte) bool {
	if !i.byName || len(name) != len(i.Name) {
		return false
	}
	for at, char := range name {
		if toLower(char) != i.Name[at] {
			return false
		}
	}
	return true
}

// Has reports whether the command has any of the traits.
func (i *Info) Has(traits Trait) bool { return i.traits&traits != 0 }

// Writes reports whether the command may change a key.
func (i *Info) Writes() bool { return i.Access >= Expire }

// Call is one command with its arguments. Args are slices of Raw.
type Call struct {
	*Info
	Args [][]byte
	Raw  []byte
}

// Parse makes the Call for raw, which must be one whole, canonical array.
func (t *Table) Parse(raw []byte) *Call { return t.ParseInto(new(Call), raw) }

// ParseInto is Parse that reuses a Call of this Table, and the storage of its Args.
func (t *Table) ParseInto(c *Call, raw []byte) *Call {
	_, c.Args, _, _, _ = redcon.ReadNextCommand(raw, c.Args)
	// Most commands are of the same kind as the one before.
	if c.Raw = raw; c.Info == nil || !c.goesBy(c.Args[0]) {
		c.Info = t.Lookup(c.Args)
	}
	return c
}

// Clone gives a Call that owns its bytes.
func (c *Call) Clone() *Call {
	raw := bytes.Clone(c.Raw)
	_, args, _, _, _ := redcon.ReadNextCommand(raw, make([][]byte, 0, len(c.Args)))
	return &Call{Info: c.Info, Args: args, Raw: raw}
}

// WellFormed reports whether the number of arguments is one that Redis accepts.
func (c *Call) WellFormed() bool {
	return c.arity == len(c.Args) || c.arity <= 0 && len(c.Args) >= -c.arity
}

// Is reports whether argument i is word as Redis compares them: in any letter case, and up to a NUL.
func (c *Call) Is(i int, word string) bool {
	if i >= len(c.Args) || len(c.Args[i]) < len(word) {
		return false
	}
	arg := c.Args[i]
	return (len(arg) == len(word) || arg[len(word)] == 0) && bytes.EqualFold(arg[:len(word)], []byte(word))
}

// Mentions reports whether any argument from the given one on is word.
func (c *Call) Mentions(from int, word string) bool {
	for i := from; i < len(c.Args); i++ {
		if c.Is(i, word) {
			return true
		}
	}
	return false
}

// LogsIn reports whether the call may bring credentials.
func (c *Call) LogsIn() bool { return c.Kind == Auth || c.Kind == Hello && c.Mentions(2, "auth") }

// Blocks reports whether the call may wait for another client.
func (c *Call) Blocks() bool {
	if c.Name == "xread" || c.Name == "xreadgroup" {
		return c.Mentions(1, "block")
	}
	return c.Kind == Blocking || c.Kind == Wait
}

// HashFields gives the hash fields that the call is about; nil for all of them.
func (c *Call) HashFields() [][]byte {
	switch {
	case c.Has(OneField):
		return c.Args[2:3]
	case c.Has(Fields):
		return c.Args[2:]
	case c.Has(Pairs):
		return firstOfPairs(c.Args[2:])
	case c.Has(Counted):
		return c.counted(1)
	case c.Has(CountedPairs):
		return firstOfPairs(c.counted(2))
	}
	return nil
}

// counted gives the n groups of arguments that follow "FIELDS n", or nil if Redis will refuse the call.
func (c *Call) counted(groupSize int) [][]byte {
	for at := 2; at+1 < len(c.Args); at++ {
		if c.Is(at, "fields") {
			rest := c.Args[at+2:]
			if n, err := strconv.Atoi(string(c.Args[at+1])); err == nil && 0 < n && n <= len(rest)/groupSize {
				return rest[:n*groupSize]
			}
			break
		}
	}
	return nil
}

func firstOfPairs(args [][]byte) (firsts [][]byte) {
	for pair := range slices.Chunk(args, 2) {
		firsts = append(firsts, pair[0])
	}
	return firsts
}
