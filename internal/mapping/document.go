package mapping

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// document parses the YAML, or reports why not and returns nil.
func (p *parser) document(data []byte) *yaml.Node {
	if len(data) > maxFileBytes {
		p.fail(1, "the file is larger than %d MiB", maxFileBytes>>20)
		return nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		p.fail(1, "%v; save the file as UTF-8", err)
		return nil
	}
	if !p.scan(text) {
		return nil
	}
	documents, err := decode(text)
	switch {
	case err != nil:
		number, line := locate(text, err)
		if p.noBreakSpaces[number-1] { // "name:" followed by one is only refused at the next line
			number--
		}
		p.fail(number, "%s", explainSyntax(err, line))
	case len(documents) == 0:
		p.fail(1, `the file is empty; write "rules: {}" for a plain proxy`)
	case len(documents) > 1:
		p.fail(documents[1].Line, `a second YAML document begins; remove the "---" before it`)
	default:
		return documents[0]
	}
	return nil
}

// position is a line and a column, as the YAML library counts them.
type position struct{ line, column int }

// scan checks the encoding, and notes each "!": the library drops it from "where: ! deleted" without a trace.
func (p *parser) scan(text []byte) bool {
	p.bangs, p.noBreakSpaces = map[position]bool{}, map[int]bool{}
	at := position{}
	for line := range bytes.Lines(text) {
		at = position{line: at.line + 1}
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			p.fail(at.line, "this line is not UTF-8; save the file as UTF-8")
			return false
		}
		if bytes.ContainsRune(line, '\u00a0') {
			p.noBreakSpaces[at.line] = true
		}
		previous := ' '
		for _, r := range string(line) {
			if at.column++; r == '!' && strings.ContainsRune(" \t[{,", previous) {
				p.bangs[at] = true
			}
			previous = r
		}
	}
	return true
}

// decode returns the first two documents that are not empty.
func decode(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); len(documents) < 2; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !isNull(root) {
			documents = append(documents, root)
		}
	}
	return documents, nil
}

// locate finds the first line after which the text fails in the same way. The line in the library's own
// message is often the start of the enclosing block, or missing.
func locate(text []byte, cause error) (number int, line string) {
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	i := sort.Search(len(ends)-1, func(i int) bool {
		_, err := decode(text[:ends[i]])
		return err != nil && err.Error() == cause.Error()
	})
	start := 0
	if i > 0 {
		start = ends[i-1]
	}
	return i + 1, strings.TrimRight(string(text[start:ends[i]]), "\r\n")
}

// explainSyntax adds the likely fix to the YAML library's complaint about a line.
func explainSyntax(cause error, line string) string {
	problem := regexp.MustCompile(`^yaml: (line \d+: )?`).ReplaceAllString(cause.Error(), "")
	indentation := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	_, value, _ := strings.Cut(line, ": ")
	value = strings.TrimSpace(value)
	switch {
	case strings.HasPrefix(line, "```"):
		return "this line is a Markdown fence; remove it, and the one at the end"
	case strings.Contains(indentation, "\t"):
		return "this line is indented with a tab; use spaces"
	case strings.Contains(problem, "exceeded max depth"):
		return tooDeep()
	case strings.Contains(problem, "end of stream"):
		return problem + "; close the quote that opens on this line"
	case strings.Contains(problem, "escape"):
		return problem + `; write "\\" for a backslash, or use single quotes`
	case strings.Count(line, "[") > strings.Count(line, "]"):
		return problem + `; close the "[" on this line`
	case strings.Count(line, "{") > strings.Count(line, "}"):
		return problem + `; close the "{" on this line`
	case strings.HasPrefix(value, "*") || strings.HasPrefix(value, "[*"):
		return problem + `; for all columns write "*", with the quotes`
	case strings.ContainsAny(value, "{@`%!") || strings.Contains(value, ": ") || strings.HasSuffix(value, ":"):
		return problem + `; put quotes around text that holds "{", "@", "` + "`" + `" or ": ", as in key: "{id}:name"`
	}
	return problem + `; check this line's indentation, and that it reads "name: value"`
}

func tooDeep() string {
	return fmt.Sprintf("nested more than %d levels deep, or an alias contains itself", maxDepth)
}

// withinLimits walks the document as if its aliases were written out, so that nothing later can blow up.
func (p *parser) withinLimits(root *yaml.Node) bool {
	var walk func(node *yaml.Node, depth int) bool
	walk = func(node *yaml.Node, depth int) bool {
		p.expanded.nodes++
		p.expanded.bytes += len(resolve(node).Value)
		switch {
		case depth > maxDepth:
			p.fail(node.Line, "%s", tooDeep())
			return false
		case p.expanded.nodes > maxExpandedNodes || p.expanded.bytes > maxExpandedBytes:
			p.fail(node.Line, "with its aliases written out, the file has more than %d values or %d MiB",
				maxExpandedNodes, maxExpandedBytes>>20)
			return false
		}
		for _, child := range resolve(node).Content {
			if !walk(child, depth+1) {
				return false
			}
		}
		return true
	}
	return walk(root, 0)
}
