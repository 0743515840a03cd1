package mapping

// Template is the JSON shape around a row's columns.
type Template struct{}

func (t *Template) String() string { return "" }
