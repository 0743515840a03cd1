package sqltext

import (
	"encoding/hex"
	"strings"
)

// QuoteName quotes a dotted name, leaving out empty parts.
func QuoteName(parts ...string) string {
	var quoted []string
	for _, part := range parts {
		if part != "" {
			quoted = append(quoted, quote(part))
		}
	}
	return strings.Join(quoted, ".")
}

// QuoteAccount quotes user@host, as CURRENT_USER() gives it, for GRANT. The user may be empty or hold an "@".
func QuoteAccount(account string) string {
	if user, host, found := strings.CutLast(account, "@"); found {
		return quote(user) + "@" + quote(host)
	}
	return quote(account)
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// AppendText appends UTF-8 text as a literal. It never needs an escape, so it means the same in every sql_mode:
// whatever is not plainly harmless is written in hexadecimal.
func AppendText(dst []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; !alphanumeric(c) && strings.IndexByte("_.@:+-", c) < 0 {
			return AppendBytes(append(dst, "_utf8mb4 "...), text)
		}
	}
	return append(append(append(dst, '\''), text...), '\'')
}

// AppendBytes appends a binary string as a literal.
func AppendBytes(dst []byte, data string) []byte {
	return append(hex.AppendEncode(append(dst, "X'"...), []byte(data)), '\'')
}
