// Package preflight tries a mapping against MySQL and Redis before a proxy serves it.
//
// It changes nothing on either server, and the work that it asks of them is bounded. A Report belongs to the caller.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"readthrough/internal/binlog"
	"readthrough/internal/invalidate"
	"readthrough/internal/jobs"
	"readthrough/internal/mapping"
	"readthrough/internal/source"
	"readthrough/internal/upstream"
)

// patience bounds each question to a server.
const patience = 15 * time.Second

// Options say what to check.
type Options struct {
	File     *mapping.File
	DB       *source.DB // nil if the mapping has no rules
	Topology *upstream.Topology
	Binlog   string // auto, required or off
}

// Level is how much a finding matters.
type Level string

// With an Error the proxy would not start, or would fail reads. With a Warning it would run less well than it could.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Error   Level = "error"
)

// Finding is one line of a report.
type Finding struct {
	Level   Level  `json:"level"`
	Message string `json:"message"`
}

// Report is what was found, and the least that the proxy's accounts need.
type Report struct {
	Findings []Finding `json:"findings"`
	Grants   []string  `json:"grants"`
	ACL      string    `json:"acl"`
}

type checker struct {
	Options
	Report
	catalog *source.Catalog
}

// Run makes every check that the servers' state allows.
func Run(ctx context.Context, options Options) *Report {
	c := &checker{Options: options, catalog: source.Unbound(options.File)}
	if c.DB != nil && c.bind(ctx) {
		c.checkOverlaps()
		for _, plan := range c.catalog.Plans {
			c.checkRule(ctx, plan)
		}
		c.checkBinlog(ctx)
		c.Grants = c.grants(ctx)
	}
	if _, err := jobs.Compile(c.File); err != nil {
		c.AddErrors(err)
	} else if len(c.File.Jobs) > 0 {
		c.Add(OK, "%s compiled", count(len(c.File.Jobs), "job"))
	}
	if c.checkNodes(ctx) && c.catalog.Bound {
		c.checkExistingKeys(ctx)
	}
	return &c.Report
}

// Add notes a finding.
func (r *Report) Add(level Level, format string, args ...any) {
	r.Findings = append(r.Findings, Finding{Level: level, Message: fmt.Sprintf(format, args...)})
}

// AddErrors notes each line of err.
func (r *Report) AddErrors(err error) {
	for line := range strings.Lines(err.Error()) {
		r.Add(Error, "%s", strings.TrimSpace(line))
	}
}

func (c *checker) addAt(level Level, plan *source.Plan, setting, format string, args ...any) {
	c.Add(level, "%v", c.File.Errorf(plan.LineOf(setting), "rule %s: %s", plan.Name, fmt.Sprintf(format, args...)))
}

// Messages lists the findings of one level.
func (r *Report) Messages(level Level) []string {
	var messages []string
	for _, finding := range r.Findings {
		if finding.Level == level {
			messages = append(messages, finding.Message)
		}
	}
	return messages
}

// Print writes the report for people. Errors come last, where they are seen.
func (r *Report) Print(out, errOut io.Writer) {
	lines := func(to io.Writer, level Level) {
		for _, message := range r.Messages(level) {
			fmt.Fprintf(to, "%-8s %s\n", level, message)
		}
	}
	if len(r.Grants) > 0 {
		fmt.Fprintf(out, "The proxy's MySQL user needs only:\n\n    %s\n\n", strings.Join(r.Grants, "\n    "))
	}
	if r.ACL != "" {
		fmt.Fprintf(out, "Its Redis user needs only:\n\n    %s\n\n", r.ACL)
	}
	lines(out, OK)
	lines(out, Warning)
	lines(errOut, Error)
}

func (c *checker) bind(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, patience+time.Duration(len(c.File.Rules))*time.Second)
	defer cancel()
	catalog, err := c.DB.Bind(ctx, c.File)
	if err != nil {
		c.AddErrors(err)
		return false
	}
	c.catalog = catalog
	c.Add(OK, "MySQL at %s: the schema fits %s", c.DB.Config().Addr, count(len(catalog.Plans), "rule"))
	return true
}

func (c *checker) checkBinlog(ctx context.Context) {
	if !c.followsBinlog() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var missing []string
	client, err := binlog.Open(c.DB.Config())
	if err == nil {
		defer client.Close()
		missing, err = client.Missing(ctx, invalidate.Schemas(c.catalog))
	}
	if err != nil {
		missing = append(missing, err.Error())
	}
	for _, remedy := range missing {
		if c.Binlog == invalidate.ModeRequired {
			c.Add(Error, "the binlog is required, but cannot be followed: %s", remedy)
		} else {
			c.Add(Warning, "the binlog cannot be followed, so keys stay until DEL or their TTL: %s", remedy)
		}
	}
	if len(missing) == 0 {
		c.Add(OK, "the binlog can be followed")
	}
}

func (c *checker) followsBinlog() bool {
	return c.Binlog != invalidate.ModeOff && len(invalidate.Schemas(c.catalog)) > 0
}

// errEnough ends a scan early.
var errEnough = errors.New("seen enough")

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
