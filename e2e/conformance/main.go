// Conformance runs Redis's own Tcl tests against Redis directly and through the proxy, and fails if a test
// passes only directly. Each unit gets fresh servers.
package main

import (
	"flag"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

var defaultUnits = strings.Fields(`
	type/string type/incr type/hash type/list type/list-3 type/set type/zset type/stream type/stream-cgroups
	keyspace expire multi pubsub scripting functions scan sort quit tracking introspection introspection-2
	bitops bitfield geo dump other pause protocol info-command slowlog lazyfree`)

func main() {
	log.SetFlags(0)
	var s suite
	flag.StringVar(&s.source, "source", "bin/redis-source", "folder with the source of the Redis on PATH")
	flag.StringVar(&s.only, "only", "", "run only the tests whose name matches this regular expression")
	flag.DurationVar(&s.timeout, "timeout", time.Minute, "give a unit up after this long without progress")
	flag.BoolVar(&s.slow, "slow", false, "also run the tests that the suite tags as slow")
	parallel := flag.Int("parallel", 2, "units to run at once")
	flag.Usage = func() {
		log.Printf("Usage: conformance [flags] [unit...]\n\nDefault units: %s\n\n", strings.Join(defaultUnits, " "))
		flag.PrintDefaults()
	}
	flag.Parse()
	units := flag.Args()
	if len(units) == 0 {
		units = defaultUnits
	}

	verdicts := make([]verdict, len(units))
	var group errgroup.Group
	group.SetLimit(*parallel)
	for i, unit := range units {
		group.Go(func() (err error) {
			if verdicts[i], err = s.judge(unit); err != nil {
				return fmt.Errorf("%s: %w", unit, err)
			}
			fmt.Print(verdicts[i])
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		log.Fatal(err)
	}

	var direct, lost int
	for _, v := range verdicts {
		direct, lost = direct+v.direct, lost+v.lost()
	}
	fmt.Printf("\n%d tests pass directly, and %d of them through the proxy.\n", direct, direct-lost)
	if lost > 0 || direct == 0 {
		log.Fatalf("Transcripts and the proxy's logs are in %s.", s.path(""))
	}
}

// verdict compares the two runs of a unit.
type verdict struct {
	unit       string
	direct     int      // tests that pass directly
	failed     []string // the messages of those that fail through the proxy
	unfinished []string // the names of those that it gave no result for
	ending     string   // why the run through the proxy stopped early
}

func (s suite) judge(unit string) (verdict, error) {
	direct, err := s.direct(unit)
	if err != nil {
		return verdict{}, err
	}
	proxied, err := s.proxied(unit)
	if err != nil {
		return verdict{}, err
	}
	return compare(unit, parse(direct), parse(proxied)), nil
}

func compare(unit string, direct, proxied outcome) verdict {
	v := verdict{unit: unit, direct: len(direct.passed), ending: proxied.ending}
	for _, name := range direct.passed { // names repeat, so each result is used up
		if i := slices.Index(proxied.passed, name); i >= 0 {
			proxied.passed = slices.Delete(proxied.passed, i, i+1)
		} else if i := slices.IndexFunc(proxied.failed, func(m string) bool { return strings.HasPrefix(m, name+" in ") }); i >= 0 {
			v.failed = append(v.failed, proxied.failed[i])
			proxied.failed = slices.Delete(proxied.failed, i, i+1)
		} else {
			v.unfinished = append(v.unfinished, name)
		}
	}
	return v
}

func (v verdict) lost() int { return len(v.failed) + len(v.unfinished) }

func (v verdict) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%-20s %4d of %d\n", v.unit, v.direct-v.lost(), v.direct)
	for _, message := range v.failed {
		fmt.Fprintf(&out, "  FAIL %s\n", excerpt(message))
	}
	if len(v.unfinished) > 0 {
		fmt.Fprintf(&out, "  NO RESULT for %d, from: %s\n       %s\n", len(v.unfinished), v.unfinished[0], excerpt(v.ending))
	}
	return out.String()
}

func excerpt(message string) string {
	lines := strings.Split(fmt.Sprintf("%.800s", strings.TrimSpace(message)), "\n")
	return strings.Join(lines[:min(len(lines), 8)], "\n       ")
}
