//go:build deploy

package deploy

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func promtool(t *testing.T, stdin string, args ...string) {
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
}

func TestAlerts(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "config", "prometheus/prometheus.yml")
	promtool(t, "", "test", "rules", "prometheus/alerts_test.yml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readFile(t, "prometheus/alerts.yml"), -1) {
		require.Contains(t, readFile(t, "prometheus/alerts_test.yml"), alert[1], "every alert has a test")
	}
}

// server is a real Prometheus with the shipped configuration, but a faster clock.
type server string

func startPrometheus(t *testing.T, target string) server {
	process, err := testenv.NewProcess()
	require.NoError(t, err)
	config := strings.NewReplacer("readthrough:9380", target, "15s", "500ms", "5s", "500ms").Replace(readFile(t, "prometheus/prometheus.yml"))
	require.NoError(t, os.WriteFile(process.Path("prometheus.yml"), []byte(config), 0o600))
	require.NoError(t, os.WriteFile(process.Path("alerts.yml"), []byte(readFile(t, "prometheus/alerts.yml")), 0o600))
	s := server(testenv.Loopback(testenv.FreePort()))
	process.Ready = func() error {
		up, err := s.query("up == 1")
		if err == nil && len(up) == 0 {
			return errors.New("nothing is scraped yet")
		}
		return err
	}
	require.NoError(t, process.Launch("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+string(s)))
	t.Cleanup(process.Close)
	return s
}

func (s server) query(expr string) (model.Vector, error) {
	response, err := http.PostForm("http://"+string(s)+"/api/v1/query", url.Values{"query": {expr}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var reply struct {
		Error string
		Data  struct{ Result model.Vector }
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || reply.Error != "" {
		return nil, fmt.Errorf("%s: %s: %w", expr, reply.Error, err)
	}
	return reply.Data.Result, nil
}

// byRule evaluates an expression. A series without a rule is under "".
func (s server) byRule(t require.TestingT, expr string) map[string]float64 {
	vector, err := s.query(expr)
	require.NoError(t, err)
	values := map[string]float64{}
	for _, sample := range vector {
		if !math.IsNaN(float64(sample.Value)) {
			values[string(sample.Metric["rule"])] = float64(sample.Value)
		}
	}
	return values
}

// panelQueries returns the committed dashboard's queries by panel, with Grafana's variables filled in.
func panelQueries(t *testing.T, instance string) map[string][]string {
	var file struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(readFile(t, dashboardFile)), &file))
	variables := strings.NewReplacer("$instance", instance, "$__rate_interval", "10m")
	queries := map[string][]string{}
	for _, panel := range file.Panels {
		for _, target := range panel.Targets {
			queries[panel.Title] = append(queries[panel.Title], variables.Replace(target.Expr))
		}
	}
	return queries
}

func TestDashboardAgainstPrometheus(t *testing.T) {
	t.Parallel()
	shop := newShop(t)
	// A counter needs a scrape before the traffic, and a command's counter begins with its first use.
	require.Error(t, shop.proxy.Client.Get(t.Context(), "unmapped").Err())
	prometheus := startPrometheus(t, shop.proxy.MetricsAddr)
	shop.read(t, 500)
	shop.db.Exec(t, "UPDATE member SET email = NULL WHERE id = 1")
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.EqualValues(c, 2500, prometheus.byRule(c, "sum(readthrough_lookups_total)")[""])
		assert.Positive(c, prometheus.byRule(c, "sum(readthrough_invalidated_keys_total)")[""])
	}, patience, 100*time.Millisecond)

	for _, instance := range []string{".*", shop.proxy.MetricsAddr} {
		panels := panelQueries(t, instance)
		for title, queries := range panels {
			for _, expr := range queries {
				assert.NotEmpty(t, prometheus.byRule(t, expr), "%s: %s", title, expr)
			}
		}
		require.InDelta(t, 0.6, prometheus.byRule(t, panels["Hit rate"][0])[""], 1e-9)
		require.InDeltaMapValues(t, map[string]float64{"member": 0.75, "email": 0}, prometheus.byRule(t, panels["Hit rate by rule"][0]), 1e-9)
	}
	require.Empty(t, prometheus.byRule(t, panelQueries(t, "elsewhere:9380")["Hit rate"][0]))
	require.Empty(t, prometheus.byRule(t, "ALERTS"), "a healthy proxy has no alert, not even a pending one")

	scraped, err := shop.proxy.Get("/metrics")
	require.NoError(t, err)
	promtool(t, scraped, "check", "metrics")
	// A misspelt name would make an alert silent, and a panel with a default show zero.
	used := readFile(t, dashboardFile) + readFile(t, "prometheus/alerts.yml")
	for _, name := range regexp.MustCompile(`readthrough_\w+`).FindAllString(used, -1) {
		assert.True(t, regexp.MustCompile(`(?m)^`+name+`\b`).MatchString(scraped), "the proxy has no %s", name)
	}
	for _, family := range regexp.MustCompile(`# TYPE readthrough_(\w+)`).FindAllStringSubmatch(scraped, -1) {
		assert.True(t, strings.Contains(readFile(t, "../docs/metrics.md"), "`"+family[1]+"`"), "docs/metrics.md lacks %s", family[1])
	}
}
