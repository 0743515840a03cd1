package store

import (
	"context"
	"strings"
)

// RandomVisibleKey stands in for a RANDOMKEY that came upon one of our own keys.
func (s *Store) RandomVisibleKey(ctx context.Context, db int) (key string, found bool, err error) {
	const draws, page = 16, 1000
	for _, node := range s.topology.Nodes() {
		client := node.Client(db)
		for range draws {
			if key, err = client.RandomKey(ctx).Result(); err == nil && !strings.HasPrefix(key, Prefix) {
				return key, true, nil
			}
		}
		keys := client.Scan(ctx, 0, "", page).Iterator()
		for key := range keys.Vals(ctx) {
			if !strings.HasPrefix(key, Prefix) {
				return key, true, nil
			}
		}
		if keys.Err() != nil {
			return "", false, keys.Err()
		}
	}
	return "", false, nil
}
