package deploy

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

const dashboardFile = "grafana/readthrough.json"

var update = flag.Bool("update", false, "rewrite "+dashboardFile)

func TestDashboardIsCurrent(t *testing.T) {
	built, err := Dashboard()
	require.NoError(t, err)
	want, err := json.MarshalIndent(built, "", "  ")
	require.NoError(t, err)
	if *update {
		require.NoError(t, os.WriteFile(dashboardFile, append(want, '\n'), 0o644))
	}
	require.JSONEq(t, string(want), readFile(t, dashboardFile), "run go generate ./deploy")
}

func readFile(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(text)
}
