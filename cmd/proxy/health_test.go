package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func TestHealthFollowsReadiness(t *testing.T) {
	redis := testenv.NewRedis(t)
	proxy := testenv.NewProxy(t, testenv.ProxyOptions{Redis: redis.URL()})
	portOnly := strings.TrimPrefix(proxy.MetricsAddr, "127.0.0.1") // as in the image
	require.Equal(t, testenv.Output{Stdout: "ready\n"}, testenv.Run(t, "health", "--metrics", portOnly))

	redis.Kill()
	require.Eventually(t, func() bool { _, err := proxy.Get("/readyz"); return err != nil }, time.Minute, 20*time.Millisecond)
	out := testenv.Run(t, "health", "--metrics", proxy.MetricsAddr)
	require.Equal(t, 1, out.Code)
	require.Contains(t, out.Stderr, "not ready")

	proxy.Kill()
	out = testenv.Run(t, "health", "--metrics", proxy.MetricsAddr)
	require.Equal(t, 1, out.Code)
	require.Contains(t, out.Stderr, "no proxy answers")
}
