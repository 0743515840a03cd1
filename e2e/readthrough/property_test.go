package readthrough

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// A failure prints the seed that repeats it: go test -rapid.seed=N.
func TestAColdProxyAgreesWithALoadedRedis(t *testing.T) {
	t.Parallel()
	families := [][]string{{"name:", "visits:", "email:", "stock:"}, {"person:"}, {"fields:"}, {"list:"}, {"queue:"}, {"set:"}, {"zset:"}}
	eachProtocol(t, func(t *testing.T, protocol string) {
		p := newTwins(t, protocol)
		stranger := p.stranger()
		stranger.do("HELLO " + protocol)
		rapid.Check(t, func(t *rapid.T) {
			// One kind of key at a time, so that the commands meet.
			family := rapid.SampledFrom(families).Draw(t, "keys")
			line := rapid.Custom(func(t *rapid.T) string {
				text := rapid.SampledFrom([]string{partialWrites, reads}).Draw(t, "kind")
				id := rapid.SampledFrom([]string{"2", "1", "0"}).Draw(t, "id")
				return rapid.SampledFrom(repeatable(withID(text, id), family)).Draw(t, "command")
			})
			p.reset(t)
			for range 8 {
				lines := rapid.SliceOfN(line, 1, 6).Draw(t, "pipeline")
				switch rapid.IntRange(0, 3).Draw(t, "wrapping") {
				case 2:
					lines = transaction(lines...)
				case 3:
					lines = append([]string{watch(lines[0])}, transaction(lines...)...)
				}
				p.agree(t, []conn{p.client, stranger}[rapid.IntRange(0, 1).Draw(t, "user")], lines...)
			}
			for _, id := range []string{"0", "1", "2", "3"} {
				p.agree(t, p.client, withID(readBack, id)...)
			}
			p.requireEveryKeyExpires(t)
		})
	})
}

// repeatable keeps the lines on a family's keys whose replies follow from the values alone.
func repeatable(lines, family []string) (kept []string) {
	for _, line := range lines {
		// A write of another type makes an absent key the app's own, which gets no TTL.
		if strings.HasPrefix(line, "DUMP") || strings.HasPrefix(line, "SADD name") || strings.HasPrefix(line, "LPUSH person") {
			continue
		}
		for _, prefix := range family {
			if strings.Contains(line, " "+prefix) {
				kept = append(kept, line)
				break
			}
		}
	}
	return kept
}
