// Package topology tests the proxy's binary in front of Sentinel, Cluster and shards.
package topology
