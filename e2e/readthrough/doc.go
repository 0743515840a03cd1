// Package readthrough tests, on a real proxy, that a mapped key reads as if it had always been in Redis.
// The binlog is off unless a test says otherwise, so that only the commands sent change what Redis holds.
package readthrough
