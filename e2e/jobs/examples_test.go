package jobs

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func example(t *testing.T, name, file string) string {
	text, err := os.ReadFile(filepath.Join("..", "..", "examples", name, file))
	require.NoError(t, err)
	return string(text)
}

func TestExamplesPrintTheirSessionsInRedisCLI(t *testing.T) {
	t.Parallel()
	cli, err := testenv.Find("redis-cli", "valkey-cli")
	require.NoError(t, err)
	testenv.EachTopology(t, func(t *testing.T, d *testenv.Deployment) {
		for _, name := range []string{"averagerating", "maxage"} {
			proxy := testenv.NewProxy(t, testenv.ProxyOptions{Mapping: example(t, name, "mapping.yaml"), Redis: d.URL()})
			host, port, err := net.SplitHostPort(proxy.Addr)
			require.NoError(t, err)
			session := example(t, name, "session.txt")
			var printed strings.Builder
			for line := range strings.Lines(session) {
				if command, typed := strings.CutPrefix(line, "> "); typed {
					args := append([]string{"-h", host, "-p", port, "--no-raw"}, strings.Fields(command)...)
					output, err := exec.CommandContext(t.Context(), cli, args...).CombinedOutput()
					require.NoError(t, err)
					printed.WriteString(line + string(output))
				}
			}
			require.Equal(t, session, printed.String())
		}
	})
}
