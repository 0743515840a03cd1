// Package faults breaks Redis, MySQL and the proxy's limits on purpose, and checks
// what clients see, that everything recovers by itself, and that nothing leaks.
package faults
