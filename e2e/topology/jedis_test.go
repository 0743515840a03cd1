//go:build clients

package topology

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

// placementKeys are distinct keys of many lengths, with braces and line breaks in every position.
func placementKeys() (keys []string) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"{", "}", "{", "}", "user:", "a", "7", "é", "会员", "🙂", " ", "\n", "\r", "\u0085", "\u2028", "\x00"}
	for i := range 100_000 {
		var key strings.Builder
		number := random.IntN(8)
		for at := range number + 1 + random.IntN(8) {
			if at == number {
				fmt.Fprintf(&key, "<%d>", i)
			} else {
				key.WriteString(pieces[random.IntN(len(pieces))])
			}
		}
		keys = append(keys, key.String())
	}
	return keys
}

func TestJedisAndTheProxyChooseTheSameShard(t *testing.T) {
	keys := placementKeys()
	var encoded strings.Builder
	for _, key := range keys {
		encoded.WriteString(base64.StdEncoding.EncodeToString([]byte(key)) + "\n")
	}
	layouts := []struct {
		name, weights, names string
		tags                 bool
	}{
		{"plain", "1,1,1", ",,", false},
		{"weights", "1,4,2", ",,", false},
		{"names", "1,1,1", "east,west,north", false},
		{"tags", "1,1,1", ",,", true},
		{"all", "3,1,12", "east,,north", true},
	}
	d := testenv.NewDeployment(t, testenv.Shards)
	for _, version := range []string{"2.1.0", "2.9.0", "2.10.0"} {
		classes := compile(t, "Placement", "redis.clients:jedis:"+version)
		for _, layout := range layouts {
			t.Run(version+"/"+layout.name, func(t *testing.T) {
				tags := strconv.FormatBool(layout.tags)
				jedis := exec.Command("java", "-cp", classes, "Placement", tags)
				for i, weight := range strings.Split(layout.weights, ",") {
					jedis.Args = append(jedis.Args, weight+":"+strings.Split(layout.names, ",")[i])
				}
				jedis.Stdin = strings.NewReader(encoded.String())
				chosen := run(t, jedis)
				require.Len(t, chosen, len(keys))

				settings := url.Values{"weights": {layout.weights}, "names": {layout.names}, "tags": {tags}, "jedis": {version}}
				proxy := testenv.NewProxy(t, testenv.ProxyOptions{Redis: d.URL() + "?" + settings.Encode()})
				_, err := proxy.Client.Pipelined(t.Context(), func(p redis.Pipeliner) error {
					p.FlushAll(t.Context())
					for i, key := range keys {
						p.Set(t.Context(), key, i, 0)
					}
					return nil
				})
				require.NoError(t, err)

				found := map[string]int{}
				for shard, server := range d.Servers {
					for _, key := range server.Client.Keys(t.Context(), "*").Val() {
						found[key] = '0' + shard
					}
				}
				for i, key := range keys {
					if found[key] != int(chosen[i]) {
						require.Failf(t, "wrong shard", "%q is on %q, and Jedis looks on %q", key, found[key], chosen[i])
					}
				}
			})
		}
	}
}

func TestJedisClusterStaysOnTheProxy(t *testing.T) {
	classes := compile(t, "ClusterReads", "redis.clients:jedis:2.9.0", "org.apache.commons:commons-pool2:2.4.2")
	s := newStack(t, testenv.NewDeployment(t, testenv.Cluster))
	output := run(t, exec.Command("java", append([]string{"-cp", classes, "ClusterReads", s.proxy.Addr}, numbered("name:", 50)...)...))
	require.Equal(t, append(numbered("n", 50), "["+s.proxy.Addr+"]"), strings.Fields(output))
}

// compile returns the class path of one program in testdata with its libraries.
func compile(t *testing.T, program string, libraries ...string) string {
	dir := t.TempDir()
	for _, library := range libraries {
		run(t, exec.Command("mvn", "-B", "-q", "dependency:copy", "-Dartifact="+library, "-DoutputDirectory="+dir))
	}
	classes := dir + ":" + dir + "/*"
	run(t, exec.Command("javac", "-cp", classes, "-d", dir, "testdata/"+program+".java"))
	return classes
}

func run(t *testing.T, cmd *exec.Cmd) string {
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%.2000s", cmd, out)
	return string(out)
}
