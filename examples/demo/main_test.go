package main

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

// reader presses Ctrl-C when told that it may.
type reader struct {
	strings.Builder
	interrupt func()
}

func (r *reader) Write(p []byte) (int, error) {
	if strings.Contains(string(p), "Ctrl-C") {
		r.interrupt()
	}
	return r.Builder.Write(p)
}

func TestDemoShowsAMissAHitAndAChange(t *testing.T) {
	binary, err := testenv.ProxyBinary()
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	out := &reader{interrupt: cancel}

	require.NoError(t, run(ctx, out, "../..", binary))

	require.Regexp(t, `(?s)"ann".*\(miss, .*"ann".*\(hit, .*50% \(1 of 2 reads\).*"annie".*after the commit.*redis-cli -p \d+`, out.String())
	require.NoFileExists(t, regexp.MustCompile(`Live mapping: (\S+)`).FindStringSubmatch(out.String())[1])
}
