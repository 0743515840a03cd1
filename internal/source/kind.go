package source

import (
	"bytes"
	"database/sql/driver"
	"math"
	"strconv"
	"strings"
)

// kind groups the MySQL types that are encoded alike.
type kind uint8

const (
	kindText kind = iota
	kindLongText
	kindEnum
	kindBinary
	kindInteger
	kindBit
	kindDecimal
	kindFloat
	kindJSON
	kindDate
	kindTime
	kindDateTime
	kindTimestamp
)

// kindOf classifies a type as the driver or information_schema names it.
func kindOf(typeName string) kind {
	switch strings.TrimPrefix(strings.ToUpper(typeName), "UNSIGNED ") {
	case "TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT", "YEAR":
		return kindInteger
	case "BIT":
		return kindBit
	case "DECIMAL":
		return kindDecimal
	case "FLOAT", "DOUBLE":
		return kindFloat
	case "JSON":
		return kindJSON
	case "DATE":
		return kindDate
	case "TIME":
		return kindTime
	case "DATETIME":
		return kindDateTime
	case "TIMESTAMP":
		return kindTimestamp
	case "ENUM", "SET":
		return kindEnum
	case "TINYTEXT", "TEXT", "MEDIUMTEXT", "LONGTEXT":
		return kindLongText
	case "BINARY", "VARBINARY", "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB", "VECTOR", "GEOMETRY", "POINT", "LINESTRING", "POLYGON",
		"MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON", "GEOMETRYCOLLECTION", "GEOMCOLLECTION":
		return kindBinary
	}
	return kindText
}

func (k kind) integer() bool  { return k == kindInteger || k == kindBit }
func (k kind) number() bool   { return k.integer() || k == kindDecimal || k == kindFloat }
func (k kind) text() bool     { return k == kindText || k == kindLongText || k == kindEnum }
func (k kind) instant() bool  { return k == kindDateTime || k == kindTimestamp }
func (k kind) canBeKey() bool { return k != kindFloat && k != kindJSON }

// rawText is a value's canonical text: MySQL's own, with numbers as JSON allows them. NULL gives nil.
// The result is in the row's memory or in scratch.
func rawText(scratch []byte, value driver.Value, k kind) []byte {
	switch value := value.(type) {
	case []byte:
		if k == kindBit {
			var n uint64
			for _, b := range value {
				n = n<<8 | uint64(b)
			}
			return strconv.AppendUint(scratch[:0], n, 10)
		}
		if k == kindDecimal || k == kindInteger { // ZEROFILL
			for len(value) > 1 && value[0] == '0' && value[1] != '.' {
				value = value[1:]
			}
		}
		return value
	case int64:
		return strconv.AppendInt(scratch[:0], value, 10)
	case float32:
		return appendFloat(scratch[:0], float64(value), 32)
	case float64:
		return appendFloat(scratch[:0], value, 64)
	}
	return nil
}

// appendFloat writes the shortest digits that read back the same, with an exponent where JavaScript uses one.
func appendFloat(dst []byte, f float64, bits int) []byte {
	if size := math.Abs(f); size == 0 || 1e-6 <= size && size < 1e21 {
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
	return bytes.Replace(strconv.AppendFloat(dst, f, 'e', -1, bits), []byte("e-0"), []byte("e-"), 1)
}
