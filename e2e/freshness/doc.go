// Package freshness tests, on real proxies, that no cached value outlives the change in MySQL that made it stale.
// Every TTL here is an hour, so that expiry never helps.
package freshness
