package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"readthrough/internal/testenv"
)

type result struct {
	load
	scores []score
}

// score holds a contender's medians over the rounds. Times are in microseconds; costs are for one operation.
type score struct {
	name, note                    string
	role                          role
	rate, slowest, fastest        float64
	rounds                        []float64 // the rate of each, in order
	p50, p99                      float64
	proxyCPU, redisCPU, clientCPU float64
}

func resultOf(contenders []contender, samples [][]sample) (r result) {
	for i, c := range contenders {
		r.scores = append(r.scores, summarise(c, samples[i]))
	}
	return r
}

func summarise(c contender, samples []sample) score {
	for i := range samples {
		if s := &samples[i]; len(s.latencies) > 0 {
			slices.Sort(s.latencies)
			s.p50, s.p99 = s.latencies[len(s.latencies)/2], s.latencies[len(s.latencies)*99/100]
		}
	}
	each := func(figure func(sample) float64) (figures []float64) {
		for _, s := range samples {
			figures = append(figures, figure(s))
		}
		return figures
	}
	median := func(figure func(sample) float64) float64 { return medianOf(each(figure)) }
	notes := []string{c.config, samples[0].note}
	if selects := median(func(s sample) float64 { return float64(s.selects) / float64(s.ops) }); selects > 0 {
		notes = append(notes, figure(selects)+" SELECTs each")
	}
	rates := each(sample.rate)
	return score{
		name: c.name, role: c.role, note: strings.Join(slices.DeleteFunc(notes, func(n string) bool { return n == "" }), "; "),
		rate: medianOf(rates), slowest: slices.Min(rates), fastest: slices.Max(rates), rounds: rates,
		p50:       median(func(s sample) float64 { return micros(s.p50) }),
		p99:       median(func(s sample) float64 { return micros(s.p99) }),
		proxyCPU:  median(func(s sample) float64 { return micros(s.proxyCPU) / float64(s.ops) }),
		redisCPU:  median(func(s sample) float64 { return micros(s.redisCPU) / float64(s.ops) }),
		clientCPU: median(func(s sample) float64 { return micros(s.clientCPU) / float64(s.ops) }),
	}
}

func medianOf(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// best is the fastest score that passes the filter, or the zero score.
func (r result) best(keep func(score) bool) score {
	var best score
	for _, s := range r.scores {
		if keep(s) && s.rate > best.rate {
			best = s
		}
	}
	return best
}

func (r result) inRole(want role) score { return r.best(func(s score) bool { return s.role == want }) }

// outdone reports whether another configuration of the same program was faster.
func (r result) outdone(s score) bool {
	return s.rate < r.best(func(other score) bool { return other.name == s.name }).rate
}

func (r result) brief() string {
	var parts []string
	for _, s := range r.scores {
		parts = append(parts, s.name+" "+figure(s.rate))
	}
	return strings.Join(parts, "  ")
}

// figure rounds to three digits, which is more than runs agree on. Zero means not measured.
func figure(value float64) string {
	if value == 0 {
		return ""
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	for i := len(text) - 3; rounded >= 1000 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// ratio compares the runs of each round, as the machine's speed changes less within a round than between them.
func ratio(ours, theirs score) string {
	if ours.rate == 0 || theirs.rate == 0 {
		return ""
	}
	ratios := make([]float64, len(ours.rounds))
	for i := range ratios {
		ratios[i] = ours.rounds[i] / theirs.rounds[i]
	}
	return fmt.Sprintf("%.2fx", medianOf(ratios))
}

func markdown(results []result) string {
	var out strings.Builder
	row := func(cells ...string) { out.WriteString("| " + strings.Join(cells, " | ") + " |\n") }

	row("load", "one operation", "ops/s", "fastest rival", "its ops/s", "against it", "against Redis", "p99 µs", "its p99 µs")
	row("---", "---", "--:", "---", "--:", "--:", "--:", "--:", "--:")
	for _, r := range results {
		ours, theirs, redis := r.inRole(subject), r.inRole(rival), r.best(func(s score) bool { return s.name == "Redis" })
		row("`"+r.name+"`", r.about, figure(ours.rate), theirs.name, figure(theirs.rate),
			ratio(ours, theirs), ratio(ours, redis), figure(ours.p99), figure(theirs.p99))
	}

	out.WriteString("\n")
	row("load", "target", "ops/s", "range", "against it", "p50 µs", "p99 µs", "proxy CPU µs", "Redis CPU µs", "client CPU µs", "note")
	row("---", "---", "--:", "--:", "--:", "--:", "--:", "--:", "--:", "--:", "---")
	for _, r := range results {
		name := "`" + r.name + "`"
		for _, s := range r.scores {
			row(name, s.name, figure(s.rate), figure(s.slowest)+"–"+figure(s.fastest), ratio(r.inRole(subject), s), figure(s.p50), figure(s.p99),
				figure(s.proxyCPU), figure(s.redisCPU), figure(s.clientCPU), s.note)
			name = ""
		}
	}
	return out.String()
}

// footer says where and how the figures were taken.
func footer(s *settings, took time.Duration) string {
	cpuInfo, _ := os.ReadFile("/proc/cpuinfo") // the model is a nicety
	model := regexp.MustCompile(`model name\s*: (.*)|$`).FindSubmatch(cpuInfo)[1]
	versions := []string{runtime.Version()}
	for _, p := range []struct {
		name, flag string
		programs   []string
	}{
		{"Redis", "--version", []string{"redis-server", "valkey-server"}},
		{"MySQL", "--version", []string{"mariadbd", "mysqld"}},
		{haproxy.name, "-v", []string{haproxy.program}},
		{twemproxy.name, "-V", []string{twemproxy.program}},
		{predixy.name, "--version", []string{predixy.program}},
	} {
		if path, err := testenv.Find(p.programs...); err == nil {
			out, _ := exec.Command(path, p.flag).CombinedOutput() // some exit with 1 after printing it
			versions = append(versions, p.name+" "+regexp.MustCompile(`\d+\.\d+\.\d+(-MariaDB)?`).FindString(string(out)))
		}
	}
	return fmt.Sprintf("\nMedians of %d rounds with -duration %s, taken in %s on %d cores (%s). %s.\n",
		s.rounds, s.duration, took.Round(time.Second), runtime.NumCPU(), cmp.Or(string(model), runtime.GOARCH), strings.Join(versions, ", "))
}
