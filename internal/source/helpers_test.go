package source_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/internal/mapping"
	"readthrough/internal/source"
	"readthrough/internal/testenv"
)

// fixture is a schema and a pool on it.
type fixture struct {
	*testenv.Database
	t      testing.TB
	source *source.DB
}

func newFixture(t testing.TB, scripts ...string) *fixture {
	database := testenv.NewDatabase(t, scripts...)
	return &fixture{Database: database, t: t, source: open(t, database.DSN)}
}

func open(t testing.TB, dsn string) *source.DB {
	db, err := source.Open(source.Options{DSN: dsn})
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// with gives the same schema through a DSN with more options.
func (f *fixture) with(options string) *fixture {
	separator := "?"
	if strings.Contains(f.DSN, "?") {
		separator = "&"
	}
	return &fixture{Database: f.Database, t: f.t, source: open(f.t, f.DSN+separator+options)}
}

func parse(t testing.TB, text string) *mapping.File {
	t.Helper()
	file, err := mapping.Parse("mapping.yaml", []byte(text))
	require.NoError(t, err)
	return file
}

// plan binds one rule, given as the inside of a YAML flow map.
func (f *fixture) plan(rule string) *source.Plan {
	f.t.Helper()
	catalog, err := f.source.Bind(f.t.Context(), parse(f.t, "defaults: {timeout: 30s}\nrules: {r: {"+rule+"}}"))
	require.NoError(f.t, err)
	return catalog.Plans[0]
}

func keys(names ...string) []source.Target {
	targets := make([]source.Target, len(names))
	for i, name := range names {
		targets[i].Key = name
	}
	return targets
}

const absent = "(absent)"

func show(result source.Result) string {
	switch {
	case result.Err != nil:
		return "error: " + result.Err.Error()
	case len(result.Items) == 0:
		return absent
	}
	return strings.Join(result.Items, "|")
}

// loadTargets loads in one batch, and checks that each target gets the same alone.
func loadTargets(t testing.TB, plan *source.Plan, targets []source.Target) []string {
	t.Helper()
	together, _ := plan.Load(t.Context(), targets)
	shown := make([]string, len(targets))
	for i := range targets {
		alone, _ := plan.Load(t.Context(), targets[i:i+1])
		shown[i] = show(together[i])
		require.Equal(t, show(alone[0]), shown[i], "%q alone and in a batch", targets[i].Key)
		require.Equal(t, alone[0].ExpiresAt, together[i].ExpiresAt)
	}
	return shown
}

func load(t testing.TB, plan *source.Plan, names ...string) []string {
	t.Helper()
	return loadTargets(t, plan, keys(names...))
}

func queriesFor(t testing.TB, plan *source.Plan, names ...string) int {
	_, queries := plan.Load(t.Context(), keys(names...))
	return queries
}

func targetsOf(t testing.TB, plan *source.Plan) []source.Target {
	t.Helper()
	var all []source.Target
	require.NoError(t, plan.Each(t.Context(), 700, func(batch []source.Target) error {
		require.LessOrEqual(t, len(batch), 700)
		all = append(all, batch...)
		return nil
	}))
	return all
}

// numbers is a subquery with n = 0..99999.
const numbers = `(WITH d AS (SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6
	UNION SELECT 7 UNION SELECT 8 UNION SELECT 9) SELECT a.n + 10*b.n + 100*c.n + 1000*e.n + 10000*f.n AS n FROM d a, d b, d c, d e, d f) numbers`
