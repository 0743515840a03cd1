package mapping

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Error is a mistake at a line of a mapping file.
type Error struct {
	Path string
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %v", e.Path, e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Errorf describes a mistake at a line of the file.
func (f *File) Errorf(line int, format string, args ...any) error {
	return &Error{Path: f.Path, Line: line, Err: fmt.Errorf(format, args...)}
}

// Unknown words the complaint about a name that is not among the valid ones, with the nearest that is.
func Unknown(what, name string, valid []string) string {
	const longestName, shortList = 128, 8
	name = name[:min(len(name), longestName)]
	message := fmt.Sprintf("unknown %s %q", what, name)
	if len(valid) == 0 {
		return message
	}
	nearest, least := "", -1
	for _, candidate := range valid {
		distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
		if least < 0 || distance < least {
			nearest, least = candidate, distance
		}
	}
	if least > len(nearest)/2 && len(valid) <= shortList {
		return fmt.Sprintf("%s; use one of: %s", message, strings.Join(valid, ", "))
	}
	return fmt.Sprintf("%s; did you mean %q?", message, nearest)
}
