// Package operate tests what an operator does to a running proxy: RT commands, reloads and shutdown.
package operate
