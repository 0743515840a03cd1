// Package clients tests the proxy with real Redis clients, and runs the programs in examples/.
//
// The tests need a JDK, Maven, Node.js and Python, so they build only with the
// tag "clients": run make test-clients.
package clients
