package store

import (
	"readthrough/internal/resp"
	"readthrough/internal/upstream"
)

// AppendReadiness appends a raw command that asks, without writing, whether
// Redis can answer for each entry. inFull sends the script's text.
func (s *Store) AppendReadiness(raw []byte, entries []Entry, inFull bool) []byte {
	keys, wants := make([]string, 0, 2*len(entries)), make([]string, len(entries))
	for i, entry := range entries {
		keys, wants[i] = append(keys, entry.Key, NoteKey(entry.Key)), entry.want()
	}
	return s.ready.appendCall(raw, inFull, keys, wants)
}

// IsReady reads one element of the reply to AppendReadiness.
func IsReady(element []byte) bool {
	code, ok := resp.Int(element)
	return ok && code >= 0
}

// AppendScratch appends count raw commands that put a value under a scratch
// name, so that Redis can compute a reply from a value that was not stored.
// The caller deletes it in the same MULTI.
func AppendScratch(raw []byte, entry Entry, items []string) (commands []byte, count int, name string) {
	name = scratchPrefix + upstream.SlotTag(entry.Key) + entry.Key
	if len(items) == 0 {
		return raw, 0, name
	}
	return resp.AppendCommand(raw, append([]string{writeCommand(entry.Plan), name}, items...)...), 1, name
}
