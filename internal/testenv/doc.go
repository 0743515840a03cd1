// Package testenv starts real servers for tests, benchmarks and the demo.
//
// Every server comes from PATH, reads no system configuration, lives in a temporary folder and listens on a
// free loopback port. It is killed, and its folder removed, when this process ends in any way.
//
// Start functions return an error and need a Close. New functions take a testing.TB, fail the test on an
// error and clean up after it. Every returned slice belongs to the caller.
package testenv
