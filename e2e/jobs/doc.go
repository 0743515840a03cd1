// Package jobs tests batch jobs and triggers through the proxy's binary.
package jobs
