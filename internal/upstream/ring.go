package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	pointsPerWeight = 160
	maxShardWeight  = 1000
	// The top bits of a hash index the ring, which leaves a step or two to walk.
	ringIndexBits = 12
)

// ring places keys on shards as Jedis's ShardedJedis does.
type ring struct {
	points []ringPoint // ascending
	// first holds, for each value of a hash's top bits, the first point not below it.
	first [1 << ringIndexBits]int32
	tags  bool
}

type ringPoint struct {
	hash  uint64
	shard int
}

func newRing(shards int, settings url.Values) (*ring, error) {
	weights, err := perShard(settings, "weights", shards)
	if err != nil {
		return nil, err
	}
	names, err := perShard(settings, "names", shards)
	if err != nil {
		return nil, err
	}
	weightInName, err := jedisHashesWeight(settings)
	if err != nil {
		return nil, err
	}
	r := &ring{}
	if r.tags, err = strconv.ParseBool(cmp.Or(settings.Get("tags"), "false")); err != nil {
		return nil, errors.New("tags must be true or false")
	}
	owners := map[uint64]int{} // where points collide the later shard wins, as in Jedis
	for shard, name := range names {
		weight, err := strconv.Atoi(cmp.Or(weights[shard], "1"))
		if err != nil || weight < 1 || weight > maxShardWeight {
			return nil, fmt.Errorf("weight %q is not a whole number from 1 to %d", weights[shard], maxShardWeight)
		}
		prefix := name + "*"
		if name == "" {
			prefix = fmt.Sprintf("SHARD-%d-NODE-", shard)
		} else if weightInName {
			prefix += strconv.Itoa(weight)
		}
		for n := range pointsPerWeight * weight {
			owners[ringHash(prefix+strconv.Itoa(n))] = shard
		}
	}
	for _, hash := range slices.Sorted(maps.Keys(owners)) {
		r.points = append(r.points, ringPoint{hash, owners[hash]})
	}
	for top := range r.first {
		at, _ := slices.BinarySearchFunc(r.points, uint64(top)<<(64-ringIndexBits), func(p ringPoint, hash uint64) int {
			return cmp.Compare(p.hash, hash)
		})
		r.first[top] = int32(at)
	}
	return r, nil
}

// perShard splits a setting that has one value for each shard.
func perShard(settings url.Values, name string, shards int) ([]string, error) {
	if !settings.Has(name) {
		return make([]string, shards), nil
	}
	values := strings.Split(settings.Get(name), ",")
	if len(values) != shards {
		return nil, fmt.Errorf("%s has %d values for %d shards", name, len(values), shards)
	}
	return values, nil
}

// jedisHashesWeight reports whether a named shard's points depend on its weight,
// as they did before Jedis 2.10. A wrong guess would misplace most keys in
// silence, so named shards must state their version.
func jedisHashesWeight(settings url.Values) (bool, error) {
	if !settings.Has("jedis") && !settings.Has("names") {
		return false, nil
	}
	var major, minor int
	if n, _ := fmt.Sscanf(settings.Get("jedis"), "%d.%d", &major, &minor); n < 2 {
		return false, errors.New("named shards need the app's Jedis version, such as jedis=2.9.0: Jedis 2.10 changed where their keys go")
	}
	return major < 2 || major == 2 && minor < 10, nil
}

func (r *ring) shard(key string) int {
	if r.tags {
		key = jedisKeyTag(key)
	}
	hash := ringHash(key)
	for _, point := range r.points[r.first[hash>>(64-ringIndexBits)]:] {
		if point.hash >= hash {
			return point.shard
		}
	}
	return r.points[0].shard
}

// jedisKeyTag returns the group of Jedis's pattern \{(.+?)\}, or else key. Unlike
// a cluster tag it is never empty, so "{}a}" has the tag "}a", and Java's dot
// matches no line break.
func jedisKeyTag(key string) string {
	start := -1
	for i, char := range key {
		switch {
		case char == '\n' || char == '\r' || char >= utf8.RuneSelf && (char == '\u0085' || char == '\u2028' || char == '\u2029'):
			start = -1
		case char == '{' && start < 0:
			start = i + 1
		case char == '}' && start >= 0 && i > start:
			return key[start:i]
		}
	}
	return key
}

// ringHash is MurmurHash64A with Jedis's seed. Java orders it as a signed
// number, which turns the ring by half and leaves each point's neighbours alone.
func ringHash(key string) uint64 {
	const seed, m, shift = 0x1234ABCD, 0xc6a4a7935bd1e995, 47
	hash := seed ^ uint64(len(key))*m
	for ; len(key) >= 8; key = key[8:] {
		word := (uint64(key[0]) | uint64(key[1])<<8 | uint64(key[2])<<16 | uint64(key[3])<<24 |
			uint64(key[4])<<32 | uint64(key[5])<<40 | uint64(key[6])<<48 | uint64(key[7])<<56) * m
		hash = (hash ^ (word^word>>shift)*m) * m
	}
	if len(key) > 0 {
		for i := range len(key) {
			hash ^= uint64(key[i]) << (8 * i)
		}
		hash *= m
	}
	hash = (hash ^ hash>>shift) * m
	return hash ^ hash>>shift
}
