// Package compat tests that a client can't tell the proxy from Redis, and gets through no door that Redis keeps shut.
package compat
