package jobs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"readthrough/internal/command"
	"readthrough/internal/mapping"
)

// Set is the compiled jobs of one mapping file. It never changes.
type Set struct {
	jobs, triggers []*Job
	// firstBytes turns most keys away from triggers with one look.
	firstBytes [256]bool
}

// Job is a compiled job.
type Job struct {
	*mapping.Job
	steps []step
	needs needs
	// prefix is the literal text with which Keys starts.
	prefix string
}

// step holds the settings of one step; those that it does not have are zero.
type step struct {
	*operation
	line                      int
	of, by, initial, combined *expression
	descending                bool
	limit                     int
}

// Compile checks every job of a file. Its errors are *mapping.Error, joined.
func Compile(file *mapping.File) (*Set, error) {
	commands, err := command.NewTable(nil)
	if err != nil {
		return nil, err
	}
	set := &Set{}
	var mistakes []error
	for _, declared := range file.Jobs {
		job, stepSeesKey := &Job{Job: declared}, true
		for _, written := range declared.Steps {
			compiled, err := compiler{commands, &job.needs}.step(written)
			if err != nil {
				mistakes = append(mistakes, file.Errorf(written.Line, "job %s: %w", job.Name, err))
				continue
			}
			for _, e := range []*expression{compiled.of, compiled.by, compiled.initial, compiled.combined} {
				if e != nil && stepSeesKey {
					job.needs.add(e.needs)
				}
			}
			stepSeesKey = stepSeesKey && !compiled.aggregates
			job.steps = append(job.steps, compiled)
		}
		set.add(job)
	}
	if len(mistakes) > 0 {
		return nil, errors.Join(mistakes...)
	}
	return set, nil
}

func (c compiler) step(written mapping.Step) (step, error) {
	all := operations()
	s := step{operation: all[written.Op], line: written.Line}
	if s.operation == nil {
		return s, errors.New(mapping.Unknown("step", written.Op, slices.Sorted(maps.Keys(all))))
	}
	settings := written.Options
	if written.Arg != "" {
		settings = map[string]string{s.short: written.Arg}
	}
	switch {
	case len(settings) > 0 && s.short == "":
		return s, fmt.Errorf("%s takes no argument", written.Op)
	case len(written.Options) > 0 && len(s.options) == 0:
		return s, fmt.Errorf("%s takes one expression; put it in quotes if it has braces or a colon", written.Op)
	case s.required && settings[s.short] == "" && len(s.options) == 0:
		return s, fmt.Errorf("%s needs an argument", written.Op)
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if name != s.short && !slices.Contains(s.options, name) {
			return s, fmt.Errorf("%s: %s", written.Op, mapping.Unknown("option", name, s.options))
		}
		if err := s.set(name, settings[name], c); err != nil {
			return s, fmt.Errorf("%s: %w", written.Op, err)
		}
	}
	if s.required && settings[s.short] == "" {
		return s, fmt.Errorf("%s needs an expression, alone or as its option %q", written.Op, s.short)
	}
	if s.initial != nil && s.combined == nil {
		return s, fmt.Errorf(`%s: "initial" needs "with"`, written.Op)
	}
	return s, nil
}

func (s *step) set(name, text string, c compiler) (err error) {
	switch name {
	case "order":
		if s.descending = text == "desc"; !s.descending && text != "asc" {
			return errors.New(mapping.Unknown("order", text, []string{"asc", "desc"}))
		}
	case "limit":
		if s.limit, err = strconv.Atoi(text); err != nil || s.limit < 1 {
			return fmt.Errorf("%q is not a whole number above 0", text)
		}
	default:
		into := map[string]**expression{"of": &s.of, "by": &s.by, "initial": &s.initial, "with": &s.combined}[name]
		*into, err = c.expression(text, s.ignoresResult)
	}
	return err
}

func (s *Set) add(job *Job) {
	s.jobs = append(s.jobs, job)
	if job.Trigger == "" {
		return
	}
	s.triggers = append(s.triggers, job)
	job.prefix = job.Keys[:strings.IndexAny(job.Keys+"*", `*?[\`)]
	for char := range s.firstBytes {
		_, fits := matchByte(job.Keys, byte(char))
		s.firstBytes[char] = s.firstBytes[char] || fits || job.Keys[0] == '*'
	}
}

// Len is the number of jobs.
func (s *Set) Len() int { return len(s.jobs) }

// Find returns the named job, or an error that suggests the nearest name.
func (s *Set) Find(name string) (*Job, error) {
	var names []string
	for _, job := range s.jobs {
		if job.Name == name {
			return job, nil
		}
		names = append(names, job.Name)
	}
	return nil, errors.New(mapping.Unknown("job", name, names))
}

// HasTriggers reports whether any job runs on writes.
func (s *Set) HasTriggers() bool { return len(s.triggers) > 0 }

// Sync reports whether a write's reply waits for the job.
func (j *Job) Sync() bool { return j.Trigger == "sync" }
