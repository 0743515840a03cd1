package main

import (
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"readthrough/internal/testenv"
)

// suite runs units of Redis's tests and returns their transcripts.
type suite struct {
	source, only string
	timeout      time.Duration
	slow         bool
}

// path names a file among the kept transcripts.
func (s suite) path(name string) string {
	return filepath.Join(s.source, "transcripts", strings.ReplaceAll(name, "/", "-"))
}

func (s suite) keep(name, text string) error {
	if err := os.MkdirAll(s.path(""), 0o750); err != nil {
		return err
	}
	return os.WriteFile(s.path(name), []byte(text), 0o600)
}

// direct runs a unit against Redis, unless this version of Redis has completed it before.
func (s suite) direct(unit string) (string, error) {
	server, err := testenv.Find("redis-server", "valkey-server")
	if err != nil {
		return "", err
	}
	version, err := exec.Command(server, "--version").Output()
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("%s.direct-%.4x.log", unit, sha256.Sum256(fmt.Append(version, s.only, s.slow)))
	if kept, err := os.ReadFile(s.path(name)); err == nil {
		return string(kept), nil
	}
	redis, err := testenv.StartRedis(testenv.RedisOptions{Args: redisArgs})
	if err != nil {
		return "", err
	}
	defer redis.Close()
	transcript, err := s.run(unit, redis.Addr)
	if err != nil {
		return "", err
	}
	if ending := parse(transcript).ending; ending != "" {
		return "", fmt.Errorf("the unit does not complete against Redis itself: %s", excerpt(ending))
	}
	return transcript, s.keep(name, transcript)
}

// redisArgs allow what the suite does to a server that it did not start.
var redisArgs = []string{"--enable-protected-configs", "yes"}

func (s suite) proxied(unit string) (string, error) {
	redis, err := testenv.StartRedis(testenv.RedisOptions{Args: redisArgs})
	if err != nil {
		return "", err
	}
	defer redis.Close()
	proxy, err := testenv.StartProxy(testenv.ProxyOptions{Redis: redis.URL()})
	if err != nil {
		return "", err
	}
	defer proxy.Close()
	transcript, err := s.run(unit, proxy.Addr)
	if err != nil {
		return "", err
	}
	return transcript, s.keep(unit+".proxy.log", transcript+"\nThe proxy's log:\n"+proxy.Logs())
}

func (s suite) run(unit, addr string) (string, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return "", err
	}
	tcl, err := testenv.NewProcess()
	if err != nil {
		return "", err
	}
	defer tcl.Close()
	// The suite writes under tests/tmp, so units that run at once need a copy each.
	if err := os.CopyFS(tcl.Path("tests"), os.DirFS(filepath.Join(s.source, "tests"))); err != nil {
		return "", err
	}
	command := []string{
		"tclsh", "tests/test_helper.tcl", "--host", host, "--port", port, "--single", "unit/" + unit, "--durable",
		"--timeout", strconv.Itoa(int(s.timeout.Seconds())),
		"--baseport", strconv.Itoa(testenv.FreePort() + 32), // it coordinates itself on a port 32 below
	}
	if s.only != "" {
		command = append(command, "--only", "/"+s.only)
	}
	if !s.slow {
		command = append(command, "--tags", "-slow")
	}
	tcl.Env = []string{"TERM=dumb"} // no colours
	if err := tcl.Launch(command...); err != nil {
		return "", err
	}
	<-tcl.Done()
	return tcl.Logs(), nil
}

// outcome is a transcript, parsed.
type outcome struct {
	passed []string // names
	failed []string // messages, which start with the name
	ending string   // why the unit stopped early, if it did
}

var (
	entryStart = regexp.MustCompile(`(?m)^\[(ok|err|skip|ignore|exception|TIMEOUT|\d+/\d+ done)\]: `)
	elapsed    = regexp.MustCompile(`(?s) \(\d+ ms\)\n.*`)
)

func parse(transcript string) outcome {
	var o outcome
	texts := entryStart.Split(transcript, -1)
	if len(texts) == 1 {
		o.ending = "no test ran: " + transcript
	}
	for i, start := range entryStart.FindAllStringSubmatch(transcript, -1) {
		switch kind, text := start[1], texts[i+1]; kind {
		case "ok":
			o.passed = append(o.passed, elapsed.ReplaceAllString(text, ""))
		case "err":
			o.failed = append(o.failed, text)
		case "exception", "TIMEOUT":
			o.ending = kind + ": " + text
		}
	}
	return o
}
