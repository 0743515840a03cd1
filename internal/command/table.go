package command

import (
	"errors"
	"slices"
	"strings"
)

// ErrOldRedis means that the server does not describe where its commands have their keys.
var ErrOldRedis = errors.New("COMMAND gives no key specifications: Redis 7.0 or later is needed")

// Table finds the Info for a command.
type Table struct {
	commands map[string]*Info
	// garbled is for a name with a NUL in it, which Redis may take for any command that it starts with.
	unknown, garbled *Info
	size             int
}

// NewTable joins our facts with the server's: described is the RESP2 reply to
// COMMAND, decoded into slices, strings and int64s. With none, no command has keys.
func NewTable(described []any) (*Table, error) {
	t := &Table{commands: map[string]*Info{}, unknown: &Info{Name: "unknown"}, garbled: &Info{Name: "unknown", Kind: Tunnel, Index: 1}, size: 2}
	for _, subcommands := range []bool{false, true} {
		for _, fact := range facts() {
			for name := range strings.FieldsSeq(fact.names) {
				if strings.Contains(name, "|") == subcommands {
					info, _ := t.add(name)
					info.Kind, info.Access, info.traits = fact.kind, fact.access, fact.traits
				}
			}
		}
	}
	return t, t.learn(described)
}

// Len is the number of Infos.
func (t *Table) Len() int { return t.size }

// Supports reports whether the server has the named command.
func (t *Table) Supports(name string) bool {
	return t.commands[name] != nil && t.commands[name].arity != 0
}

// Lookup gives the Info for a command's arguments; never nil.
func (t *Table) Lookup(args [][]byte) *Info {
	info := find(t.commands, args[0])
	if info == nil {
		return t.unlessGarbled(args[0], t.unknown)
	}
	if info.subcommands != nil && len(args) > 1 {
		if sub := find(info.subcommands, args[1]); sub != nil {
			return sub
		}
		return t.unlessGarbled(args[1], info)
	}
	return info
}

func (t *Table) unlessGarbled(name []byte, info *Info) *Info {
	if slices.Contains(name, 0) {
		return t.garbled
	}
	return info
}

func find(infos map[string]*Info, name []byte) *Info {
	var lower [48]byte
	if len(name) > len(lower) {
		return nil
	}
	for i, char := range name {
		lower[i] = toLower(char)
	}
	return infos[string(lower[:len(name)])]
}

func toLower(char byte) byte {
	if 'A' <= char && char <= 'Z' {
		return char + 'a' - 'A'
	}
	return char
}

func (t *Table) add(name string) (info *Info, isNew bool) {
	infos, short, fresh := t.commands, name, Info{byName: true}
	if parentName, sub, isSub := strings.Cut(name, "|"); isSub {
		parent, _ := t.add(parentName)
		if parent.subcommands == nil {
			parent.subcommands, parent.byName = map[string]*Info{}, false
		}
		infos, short, fresh = parent.subcommands, sub, Info{Kind: parent.Kind, Access: parent.Access}
	}
	if info = infos[short]; info != nil {
		return info, false
	}
	fresh.Name, fresh.Index = name, t.size
	t.size++
	infos[short] = &fresh
	return &fresh, true
}

// Positions in one command's description.
const (
	describedName        = 0
	describedArity       = 1
	describedFlags       = 2
	describedKeySpecs    = 8
	describedSubcommands = 9
)

func (t *Table) learn(described []any) error {
	for _, item := range described {
		parts := as[[]any](item)
		if len(parts) <= describedSubcommands {
			return ErrOldRedis
		}
		info, isNew := t.add(strings.ToLower(as[string](parts[describedName])))
		info.arity = int(as[int64](parts[describedArity]))
		keepsPart := false
		for _, spec := range as[[]any](parts[describedKeySpecs]) {
			info.keySpecs = append(info.keySpecs, parseKeySpec(spec))
			flags := as[[]any](member(spec, "flags"))
			if slices.Contains(flags, "variable_flags") {
				info.traits |= Varying
			}
			keepsPart = keepsPart || slices.Contains(flags, "RW")
		}
		if flags := as[[]any](parts[describedFlags]); isNew && info.Kind == Alone {
			if writes := slices.Contains(flags, "write"); writes && keepsPart {
				// The server does not say whether doing it twice is safe.
				info.Access, info.traits = Modify, info.traits|Relative
			} else if writes {
				info.Access = Replace
			}
			if slices.Contains(flags, "blocking") {
				info.Kind = Blocking
			}
		}
		if err := t.learn(as[[]any](parts[describedSubcommands])); err != nil {
			return err
		}
	}
	return nil
}

func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}

// Ping is the Info of PING, for a call that is known to be as harmless.
func (t *Table) Ping() *Info { return t.commands["ping"] }
