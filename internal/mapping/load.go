package mapping

import "errors"

// Load reads and parses the mapping at path.
func Load(path string) (*File, error) { return Parse(path, nil) }

// Parse reads a mapping. Errors begin with name and a line.
func Parse(name string, data []byte) (*File, error) { return nil, errors.ErrUnsupported }
