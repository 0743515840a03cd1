//go:build mutants

package freshness

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

// The convergence test is worth something only if it fails on a proxy that lacks what it tests.
func TestConvergenceFailsWithout(t *testing.T) {
	for name, patch := range map[string]struct{ file, from, to string }{
		"the lease": {"internal/store/lua/fill.lua", "return (field_rule and read_note(name, want) or note) == claim", "return true"},
		"the fence": {"internal/binlog/fence.go", "c.db.ExecContext(ctx, witness.query)", `c.db.ExecContext(ctx, "DO 1")`},
	} {
		t.Run(name, func(t *testing.T) {
			root, err := testenv.Root()
			require.NoError(t, err)
			original, patched, overlay := filepath.Join(root, patch.file), filepath.Join(t.TempDir(), "patched"), filepath.Join(t.TempDir(), "overlay.json")
			text, err := os.ReadFile(original)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(text), patch.from), "the patch no longer fits %s", patch.file)
			require.NoError(t, os.WriteFile(patched, []byte(strings.Replace(string(text), patch.from, patch.to, 1)), 0o600))
			replace, err := json.Marshal(map[string]any{"Replace": map[string]string{original: patched}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(overlay, replace, 0o600))

			c := newConvergence(t, newHolder(t), testenv.NewRedis(t).URL(), testenv.BuildProxy(t, "-overlay", overlay))
			c.settle = 15 * time.Second
			stale := c.run(*operations)
			require.NotEmpty(t, stale)
			for _, difference := range stale {
				require.Contains(t, difference, "(<nil>)", "an error is not a stale value")
			}
			t.Logf("%d stale replies after %d writes, such as %s", len(stale), c.writes.Load(), stale[0])
		})
	}
}
