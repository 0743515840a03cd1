// Package hot tests that replies from the hot cache can't be told from Redis's.
package hot
