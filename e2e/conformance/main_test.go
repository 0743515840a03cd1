package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyTestsThatPassDirectlyCount(t *testing.T) {
	direct := parse(`Testing unit/x
[ok]: twice (1 ms)
[ok]: twice (2 ms)
[err]: broken anyway in tests/unit/x.tcl
Expected 1
[ok]: hangs (3 ms)
[1/1 done]: unit/x (0 seconds)
`)
	proxied := parse(`Testing unit/x
[ok]: twice (9 ms)
[err]: twice in tests/unit/x.tcl
Expected 'a' to equal 'b'
[err]: broken anyway in tests/unit/x.tcl
Expected 1
[TIMEOUT]: clients state report follows.
`)
	require.Equal(t, verdict{
		unit: "x", direct: 3,
		failed:     []string{"twice in tests/unit/x.tcl\nExpected 'a' to equal 'b'\n"},
		unfinished: []string{"hangs"},
		ending:     "TIMEOUT: clients state report follows.\n",
	}, compare("x", direct, proxied))
}
