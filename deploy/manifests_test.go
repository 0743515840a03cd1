//go:build deploy

package deploy

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"readthrough/internal/testenv"
)

// TestManifests runs the proxy as the compose file and the Kubernetes example
// configure it, with local servers and files in place of their containers and volumes.
func TestManifests(t *testing.T) {
	t.Parallel()
	mysql := testenv.NewMySQL(t)
	db, err := mysql.CreateDatabase("shop", readFile(t, "../examples/shop.sql"), readFile(t, "grants.sql"))
	require.NoError(t, err)
	defer db.DB.Close()
	var name string
	require.NoError(t, db.DB.QueryRow("SELECT username FROM tb_member WHERE id = 1").Scan(&name))

	t.Run("compose", func(t *testing.T) {
		var compose struct {
			Services map[string]struct {
				Environment map[string]string
				Volumes     []string
			}
		}
		require.NoError(t, yaml.Unmarshal([]byte(readFile(t, "compose.yaml")), &compose))
		for _, service := range compose.Services {
			for _, volume := range service.Volumes {
				source, _, _ := strings.Cut(volume, ":")
				_, err := os.Stat(source)
				require.NoError(t, err)
			}
		}
		client := serveWith(t, mysql, compose.Services["readthrough"].Environment, readFile(t, "../mapping.yaml"))
		require.Equal(t, name, client.HGet(t.Context(), "member:1", "username").Val())
	})

	t.Run("kubernetes", func(t *testing.T) {
		manifest := readFile(t, "kubernetes.yaml")
		var configMap struct{ Data map[string]string }
		require.NoError(t, yaml.Unmarshal([]byte(manifest), &configMap))
		env := map[string]string{}
		for _, variable := range regexp.MustCompile(`name: (READTHROUGH_\w+), value: "?([^"}]+)`).FindAllStringSubmatch(manifest, -1) {
			env[variable[1]] = variable[2]
		}
		client := serveWith(t, mysql, env, configMap.Data["mapping.yaml"])
		require.Contains(t, client.Get(t.Context(), "member:1").Val(), `"username":"`+name+`"`)
	})
}

// serveWith starts the proxy with no flags, and returns a client once it is ready.
func serveWith(t *testing.T, mysql *testenv.MySQL, env map[string]string, mapping string) *redis.Client {
	const password = "example"
	binary, err := testenv.ProxyBinary()
	require.NoError(t, err)
	process, err := testenv.NewProcess()
	require.NoError(t, err)
	proxy := &testenv.Proxy{Process: process, Addr: testenv.Loopback(testenv.FreePort()), MetricsAddr: testenv.Loopback(testenv.FreePort())}
	local := strings.NewReplacer(
		"redis:6379", testenv.NewRedis(t, testenv.RedisOptions{Password: password}).Addr, "mysql:3306", mysql.Addr,
		":6380", proxy.Addr, ":9380", proxy.MetricsAddr, "/etc/readthrough", process.Dir, "/run/secrets/readthrough", process.Dir)
	for name, text := range map[string]string{"mapping.yaml": mapping, "redis-password": password, "mysql-password": password} {
		require.NoError(t, os.WriteFile(process.Path(name), []byte(text), 0o600))
	}
	// Without these the proxy would use its default ports.
	require.Subset(t, slices.Collect(maps.Keys(env)), []string{"READTHROUGH_LISTEN", "READTHROUGH_METRICS", "READTHROUGH_REDIS"})
	for name, value := range env {
		process.Env = append(process.Env, name+"="+local.Replace(value))
	}
	process.Ready = func() error { _, err := proxy.Get("/readyz"); return err }
	require.NoError(t, process.Launch(binary))
	t.Cleanup(process.Close)
	client := redis.NewClient(&redis.Options{Addr: proxy.Addr, Password: password})
	t.Cleanup(func() { client.Close() })
	return client
}
