package store

import "readthrough/internal/resp"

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

// AppendScratch appends the raw command that puts a value under its ScratchKey, so
// that Redis can compute a reply from a value that was not stored. The caller
// deletes it in the same MULTI.
func AppendScratch(raw []byte, entry Entry, items []string) []byte {
	return resp.AppendCommand(raw, append([]string{writeCommand(entry.Plan), ScratchKey(entry.Key)}, items...)...)
}
