package jobs

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"time"
)

// plain reduces what an expression gave to what Redis can carry: nil, a string,
// or a []any of these. A map becomes its names and values in turn, ordered by name.
func plain(value any) any {
	switch value := value.(type) {
	case nil, string:
		return value
	case int:
		return strconv.Itoa(value)
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case []byte:
		return string(value)
	case time.Time:
		return value.Format(time.RFC3339Nano)
	}
	if items, ok := elements(value); ok {
		list := make([]any, len(items))
		for i, item := range items {
			list[i] = plain(item)
		}
		return list
	}
	table := reflect.ValueOf(value)
	if table.Kind() != reflect.Map {
		return fmt.Sprint(value)
	}
	members := map[string]any{}
	for name, member := range table.Seq2() {
		members[identity(name.Interface())] = plain(member.Interface())
	}
	list := make([]any, 0, 2*len(members))
	for _, name := range slices.Sorted(maps.Keys(members)) {
		list = append(list, name, members[name])
	}
	return list
}

// elements gives the items of any kind of list.
func elements(value any) ([]any, bool) {
	if items, ok := value.([]any); ok {
		return items, true
	}
	list := reflect.ValueOf(value)
	if list.Kind() != reflect.Slice {
		return nil, false
	}
	items := make([]any, list.Len())
	for i := range items {
		items[i] = list.Index(i).Interface()
	}
	return items, true
}

// identity is equal for values that would be shown alike.
func identity(value any) string {
	reduced := plain(value)
	if text, ok := reduced.(string); ok {
		return text
	}
	return fmt.Sprintf("\x00%q", reduced)
}

// describe names a value in an error, without quoting much of it.
func describe(value any) string {
	switch value := plain(value).(type) {
	case nil:
		return "nil"
	case string:
		return fmt.Sprintf("%.40q", value)
	}
	return "a list or map"
}

// number gives an int or a float64. It reads text too, as Redis holds numbers as text.
func number(value any) (any, error) {
	switch typed := value.(type) {
	case int:
		return value, nil
	case float64:
		if !math.IsNaN(typed) {
			return value, nil
		}
	default:
		text, _ := plain(value).(string)
		if whole, err := strconv.Atoi(text); err == nil {
			return whole, nil
		}
		if fraction, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(fraction) {
			return fraction, nil
		}
	}
	return nil, fmt.Errorf("%s is not a number", describe(value))
}

// compare orders nil, then numbers, then text, then lists item by item.
func compare(a, b any) int {
	switch a := a.(type) {
	case int:
		switch b := b.(type) {
		case int:
			return cmp.Compare(a, b)
		case float64:
			return cmp.Compare(float64(a), b)
		}
	case float64:
		switch b := b.(type) {
		case int:
			return cmp.Compare(a, float64(b))
		case float64:
			return cmp.Compare(a, b)
		}
	case time.Time:
		if b, ok := b.(time.Time); ok {
			return a.Compare(b)
		}
	case []any:
		if b, ok := b.([]any); ok {
			return slices.CompareFunc(a, b, compare)
		}
	}
	if order := cmp.Compare(rank(a), rank(b)); order != 0 {
		return order
	}
	return cmp.Compare(identity(a), identity(b))
}

func rank(value any) int {
	switch value.(type) {
	case nil:
		return 0
	case int, float64:
		return 1
	case []any:
		return 3
	}
	return 2
}

// total adds integers exactly, and floats with Neumaier's compensation, so that
// the order of a scan hardly shows in the result.
type total struct {
	whole, term    big.Int
	fraction, lost float64
	hasFraction    bool
	count          int
}

// add takes what number gave.
func (t *total) add(term any) {
	t.count++
	switch term := term.(type) {
	case int:
		t.whole.Add(&t.whole, t.term.SetInt64(int64(term)))
	case float64:
		sum := t.fraction + term
		switch {
		case math.IsInf(sum, 0):
		case math.Abs(t.fraction) >= math.Abs(term):
			t.lost += t.fraction - sum + term
		default:
			t.lost += term - sum + t.fraction
		}
		t.fraction, t.hasFraction = sum, true
	}
}

func (t *total) float() float64 {
	whole, _ := t.whole.Float64()
	return whole + t.fraction + t.lost
}

func (t *total) sum() any {
	switch {
	case t.hasFraction:
		return t.float()
	case t.whole.IsInt64():
		return int(t.whole.Int64())
	}
	return t.whole.String()
}
