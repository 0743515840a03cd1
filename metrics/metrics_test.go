package metrics

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/require"
)

func request(m *Metrics, ready error, method, path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	m.Handler(func() error { return ready }).ServeHTTP(response, httptest.NewRequest(method, path, nil))
	return response
}

func TestRuleIsBoundOnceAndStartsAtZero(t *testing.T) {
	m := New("v1")
	require.Same(t, m.Rule("member"), m.Rule("member"))
	New("v2").Rule("member").Hits.Inc()

	text := request(m, nil, "GET", "/metrics").Body.String()
	for _, line := range []string{
		`readthrough_lookups_total{result="hit",rule="member"} 0`,
		`readthrough_lookups_total{result="miss",rule="member"} 0`,
		`readthrough_lookups_total{result="error",rule="member"} 0`,
		`readthrough_mysql_queries_total{rule="member"} 0`,
		`readthrough_reloads_total{result="error"} 0`,
		`version="v1"} 1`,
		"go_goroutines",
	} {
		require.Contains(t, text, line)
	}
	problems, err := promlint.New(strings.NewReader(text)).Lint()
	require.NoError(t, err)
	require.Empty(t, problems)
}

func TestSnapshot(t *testing.T) {
	m := New("v1")
	b, a := m.Rule("b"), m.Rule("a")
	m.Rule("idle")
	for i, instrument := range []interface{ Add(float64) }{
		a.Errors, a.Misses, a.Hits, a.Queries, a.NotFound, a.NearMisses, a.HotHits, a.Refreshes, a.Unstored, a.ShadowMatches, a.ShadowMismatches,
		m.Clients, m.Lanes, m.OwnConnections, m.ClientMemory, m.LoadsWaiting, m.HotBytes, m.HotEntries,
		m.Refused("clients"), m.Panics, m.Reloads(ReloadOK), m.Reloads(ReloadFailed), m.Command("get"), m.Command("set"),
	} {
		instrument.Add(float64(i + 1))
	}
	b.Hits.Add(6)
	m.MySQLUp.Set(1)
	m.RedisUp("one:6379").Set(1)
	m.RedisUp("two:6379").Set(0)
	m.RedisUp("gone:6379").Set(0)
	m.ForgetRedis("gone:6379")

	first := RuleFigures{
		Name: "a", HitRate: 0.5, Errors: 1, Misses: 2, Hits: 3, Queries: 4, NotFound: 5, NearMisses: 6,
		HotHits: 7, Refreshes: 8, Unstored: 9, ShadowMatches: 10, ShadowMismatches: 11,
	}
	total := first
	total.Name, total.Hits, total.HitRate = "", 9, 0.75
	got := m.Snapshot()
	require.Equal(t, Snapshot{
		Version: "v1", UptimeSeconds: got.UptimeSeconds, Clients: 12, Lanes: 13, OwnConnections: 14, ClientMemory: 15,
		LoadsWaiting: 16, HotBytes: 17, HotEntries: 18, Refused: 19, Panics: 20, Reloads: 21, FailedReloads: 22, Commands: 23 + 24,
		Redis: []NodeFigures{{"one:6379", true}, {"two:6379", false}}, MySQLUp: true, Feed: FeedFigures{State: "off"},
		Total: total, Rules: []RuleFigures{first, {Name: "b", HitRate: 1, Hits: 6}, {Name: "idle"}},
	}, got)

	var served Snapshot
	require.NoError(t, json.Unmarshal(request(m, nil, "GET", "/status.json").Body.Bytes(), &served))
	served.UptimeSeconds = got.UptimeSeconds
	require.Equal(t, got, served)
}

func TestHandler(t *testing.T) {
	m, down := New("v1"), errors.New("no answer from Redis")
	require.Equal(t, http.StatusOK, request(m, nil, "GET", "/readyz").Code)
	notReady := request(m, down, "GET", "/readyz")
	require.Equal(t, http.StatusServiceUnavailable, notReady.Code)
	require.Contains(t, notReady.Body.String(), down.Error())

	for _, path := range []string{"/", "/healthz", "/metrics", "/status.json", "/status.js", "/status.css"} {
		require.Equal(t, http.StatusOK, request(m, down, "GET", path).Code, path)
		require.Equal(t, http.StatusMethodNotAllowed, request(m, down, "POST", path).Code, path)
	}
	require.Equal(t, http.StatusNotFound, request(m, nil, "GET", "/page/").Code)
}
