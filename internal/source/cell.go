package source

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
	"uuid"
)

// output is a result column that goes into the value.
type output struct {
	at       int    // position in the result
	epochAt  int    // position of its UNIX_TIMESTAMP, or -1
	sqlName  string // in the result
	source   string // the table's column, if it is just that
	name     string // in the value
	encoding string
	isJSON   bool // though the server sends it as text
}

// shape says how a cell's bytes are written inside JSON.
type shape uint8

const (
	shapeNull     shape = iota
	shapeLiteral        // as they are
	shapeString         // quoted
	shapeBytes          // in base64
	shapeDocument       // nested
)

// cell is an encoded column. Its bytes are valid until the row's next cell is asked for.
type cell struct {
	shape shape
	bytes []byte
}

// row is the current row of a result. Kinds come from the result itself, so a changed column is never misread.
type row struct {
	plan    *Plan
	values  []driver.Value
	kinds   []kind
	digits  [48]byte
	scratch []byte
}

func (r *row) cell(o *output) (cell, error) {
	k := r.kinds[o.at]
	if r.values[o.at] == nil && o.encoding != "sql_null" {
		return cell{}, nil
	}
	text := rawText(r.digits[:], r.values[o.at], k)
	if o.encoding == "" {
		return r.natural(o, k, text), nil
	}
	c, err := r.encoded(o, k, text)
	if err != nil {
		return c, fmt.Errorf("encode column %s as %s: %w", o.sqlName, o.encoding, err)
	}
	return c, nil
}

func (r *row) natural(o *output, k kind, text []byte) cell {
	switch {
	case k.number():
		return cell{shapeLiteral, text}
	case k.instant():
		return r.time(o, text, r.plan.TimeFormat)
	case k == kindJSON || o.isJSON:
		return cell{shapeDocument, text}
	case k == kindBinary:
		return cell{shapeBytes, text}
	}
	return cell{shapeString, text}
}

func (r *row) encoded(o *output, k kind, text []byte) (cell, error) {
	switch o.encoding {
	case "json":
		return r.natural(o, k, text), nil
	case "raw":
		return cell{shapeDocument, text}, nil
	case "string":
		c := r.natural(o, k, text)
		if c.shape == shapeBytes && !utf8.Valid(text) {
			return c, errors.New("a value is not UTF-8")
		}
		if c.shape != shapeNull {
			c.shape = shapeString
		}
		return c, nil
	case "number":
		if text = bytes.TrimSpace(text); !json.Valid(text) || text[0] != '-' && (text[0] < '0' || text[0] > '9') {
			return cell{}, errors.New("a value is not a JSON number")
		}
		return cell{shapeLiteral, text}, nil
	case "bool":
		truth, err := truthOf(k, text)
		return cell{shapeLiteral, strconv.AppendBool(r.digits[:0], truth)}, err
	case "base64":
		r.scratch = base64.StdEncoding.AppendEncode(r.scratch[:0], text)
		return cell{shapeString, r.scratch}, nil
	case "hex":
		r.scratch = hex.AppendEncode(r.scratch[:0], text)
		return cell{shapeString, r.scratch}, nil
	case "uuid":
		if len(text) != len(uuid.UUID{}) {
			return cell{}, fmt.Errorf("a UUID has 16 bytes, not %d", len(text))
		}
		return cell{shapeString, append(r.digits[:0], uuid.UUID(text).String()...)}, nil
	case "sql_null":
		return r.goNullable(o, k, text)
	}
	if !k.instant() && k != kindDate {
		return cell{}, errors.New("it is not a DATETIME, TIMESTAMP or DATE")
	}
	return r.time(o, text, o.encoding), nil
}

func truthOf(k kind, text []byte) (bool, error) {
	if k.number() {
		return bytes.ContainsAny(text, "123456789"), nil
	}
	switch strings.ToLower(string(text)) {
	case "1", "true", "t", "yes", "y", "on", "\x01":
		return true, nil
	case "0", "false", "f", "no", "n", "off", "\x00":
		return false, nil
	}
	return false, errors.New("a value is neither true nor false")
}

// goNullable writes what encoding/json makes of sql.NullString, NullInt64, NullFloat64 and NullTime.
func (r *row) goNullable(o *output, k kind, text []byte) (cell, error) {
	member, zero, value := "String", `""`, cell{shapeString, text}
	switch {
	case k.integer():
		member, zero, value.shape = "Int64", "0", shapeLiteral
	case k.number():
		member, zero, value.shape = "Float64", "0", shapeLiteral
	case k.instant() || k == kindDate:
		member, zero, value = "Time", `"0001-01-01T00:00:00Z"`, r.time(o, text, "rfc3339")
	}
	valid := r.values[o.at] != nil && value.shape != shapeNull
	if !valid {
		value = cell{shapeLiteral, []byte(zero)}
	}
	object, err := value.appendJSON(append(r.scratch[:0], `{"`+member+`":`...))
	r.scratch = append(strconv.AppendBool(append(object, `,"Valid":`...), valid), '}')
	return cell{shapeLiteral, r.scratch}, err
}

// instant reads a DATE, DATETIME or TIMESTAMP. A zero or impossible date is no instant.
func (r *row) instant(o *output, text []byte) (time.Time, bool) {
	if len(text) < len(time.DateOnly) {
		return time.Time{}, false
	}
	number := func(from, to int) int {
		n := 0
		for i := from; i < to; i++ {
			if n *= 10; i < len(text) {
				n += int(text[i] - '0')
			}
		}
		return n
	}
	year, month, day, nanos := number(0, 4), time.Month(number(5, 7)), number(8, 10), number(20, 29)
	if month == 0 || day == 0 || day > 28 && time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Day() != day {
		return time.Time{}, false
	}
	zone := cmp.Or(r.plan.TimeZone, r.plan.SessionZone)
	if r.kinds[o.at] == kindTimestamp {
		if zone = r.plan.SessionZone; o.epochAt >= 0 {
			var digits [24]byte
			whole, _, _ := bytes.Cut(rawText(digits[:], r.values[o.epochAt], kindDecimal), []byte("."))
			seconds, err := strconv.ParseInt(string(whole), 10, 64)
			return time.Unix(seconds, int64(nanos)).In(zone), err == nil
		}
	}
	return time.Date(year, month, day, number(11, 13), number(14, 16), number(17, 19), nanos, zone), true
}

func (r *row) time(o *output, text []byte, format string) cell {
	at, real := r.instant(o, text)
	fraction := text[min(len(text), len(time.DateTime)):]
	switch {
	case format == "mysql" && real && r.kinds[o.at] == kindTimestamp && r.plan.TimeZone != nil:
		return cell{shapeString, append(at.In(r.plan.TimeZone).AppendFormat(r.digits[:0], time.DateTime), fraction...)}
	case format == "mysql":
		return cell{shapeString, text}
	case !real:
		return cell{}
	case format == "unix":
		return cell{shapeLiteral, strconv.AppendInt(r.digits[:0], at.Unix(), 10)}
	case format == "unix_ms":
		return cell{shapeLiteral, strconv.AppendInt(r.digits[:0], at.UnixMilli(), 10)}
	}
	// 9999-12-31, a common "never", may pass the last year that RFC 3339 has: it then keeps its offset.
	if year := at.UTC().Year(); 0 <= year && year <= 9999 {
		at = at.UTC()
	}
	const seconds = len(time.DateTime)
	whole := at.AppendFormat(r.digits[:0], time.RFC3339)
	var offset [8]byte
	length := copy(offset[:], whole[seconds:])
	return cell{shapeString, append(append(whole[:seconds], fraction...), offset[:length]...)}
}

// expiry reads an expires_at column. NULL and the zero date mean never.
func (r *row) expiry(o *output) (time.Time, error) {
	k := r.kinds[o.at]
	text := rawText(r.digits[:], r.values[o.at], k)
	switch {
	case r.values[o.at] == nil:
		return time.Time{}, nil
	case k.instant() || k == kindDate:
		at, _ := r.instant(o, text)
		return at, nil
	case k == kindInteger:
		// As seconds this is the year 5138, and as milliseconds 1973: no real expiry is near it.
		const leastMilliseconds, latestMilliseconds = 1e11, 253402300799999
		n, _ := strconv.ParseInt(string(text), 10, 64) // saturates
		if n >= leastMilliseconds {
			return time.UnixMilli(min(n, latestMilliseconds)), nil
		}
		return time.Unix(max(n, 0), 0), nil
	}
	return time.Time{}, fmt.Errorf("expires_at column %s is neither a time nor an integer", o.sqlName)
}

func (c cell) appendJSON(dst []byte) ([]byte, error) {
	switch c.shape {
	case shapeNull:
		return append(dst, "null"...), nil
	case shapeString:
		return appendJSONString(dst, c.bytes), nil
	case shapeBytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), c.bytes), '"'), nil
	case shapeDocument:
		buffer := bytes.NewBuffer(dst)
		if json.Compact(buffer, c.bytes) != nil {
			return dst, errors.New("a value is not valid JSON")
		}
		return buffer.Bytes(), nil
	default:
		return append(dst, c.bytes...), nil
	}
}

// appendJSONString escapes only what JSON requires, and allocates nothing.
func appendJSONString(dst, text []byte) []byte {
	const named, letters, digits = "\"\\\n\r\t\b\f", `"\nrtbf`, "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := plainPrefix(text); i < len(text); i = start + plainPrefix(text[start:]) {
		c := text[i]
		dst, start = append(dst, text[start:i]...), i+1
		if at := strings.IndexByte(named, c); at >= 0 {
			dst = append(dst, '\\', letters[at])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', digits[c>>4], digits[c&0xf])
		}
	}
	return append(append(dst, text[start:]...), '"')
}

// plainPrefix counts the first bytes that JSON takes as they are, many at a time.
func plainPrefix(text []byte) int {
	rest := text
	for len(rest) >= 32 && escaped(rest[:8])|escaped(rest[8:16])|escaped(rest[16:24])|escaped(rest[24:32]) == 0 {
		rest = rest[32:]
	}
	for len(rest) > 0 && rest[0] >= ' ' && rest[0] != '"' && rest[0] != '\\' {
		rest = rest[1:]
	}
	return len(text) - len(rest)
}

// escaped is zero unless one of eight bytes needs escaping. A subtraction sets the top bit of an ASCII
// byte that is less than what is taken away, and flipping one bit puts the quote next to the control characters.
func escaped(eight []byte) uint64 {
	const ones = 0x0101010101010101
	word := binary.LittleEndian.Uint64(eight)
	return (((word ^ 2*ones) - 0x21*ones) | ((word ^ '\\'*ones) - ones)) &^ word & (0x80 * ones)
}
