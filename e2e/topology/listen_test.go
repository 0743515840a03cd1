package topology

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
)

func confirmation(kind, channel string, count int) string {
	return fmt.Sprintf("*3\r\n%s%s:%d\r\n", testenv.Bulk(kind), testenv.Bulk(channel), count)
}

func (s *stack) pubSub(t *testing.T) {
	subscriber, publisher := s.conn(t), s.conn(t)
	send(t, subscriber, "SUBSCRIBE a b", "PSUBSCRIBE c*", "PING")
	require.Equal(t, []string{
		confirmation("subscribe", "a", 1), confirmation("subscribe", "b", 2), confirmation("psubscribe", "c*", 3), testenv.Encode("pong", ""),
	}, receive(t, subscriber, 4))
	require.Equal(t, []string{":1\r\n", ":1\r\n", ":1\r\n", "*2\r\n$1\r\na\r\n:1\r\n"},
		pipeline(t, publisher, "PUBLISH a 1", "PUBLISH b 2", "PUBLISH cc 3", "PUBSUB NUMSUB a"))
	require.Equal(t, []string{testenv.Encode("message", "a", "1"), testenv.Encode("message", "b", "2"), testenv.Encode("pmessage", "c*", "cc", "3")},
		receive(t, subscriber, 3))

	for _, key := range s.keyOnEachMaster(t, "k") {
		require.Contains(t, subscriber.Must(t, "GET", key), "allowed in this context")
		pipeline(t, publisher, "MULTI", "SET "+key+" 1", "PUBLISH a "+key, "EXEC")
		require.Equal(t, testenv.Encode("message", "a", key), subscriber.Next(t), "a PUBLISH in a transaction on any node arrives")
	}
	send(t, subscriber, "UNSUBSCRIBE", "PUNSUBSCRIBE", "PING")
	require.Equal(t, []string{confirmation("punsubscribe", "c*", 0), "+PONG\r\n"}, receive(t, subscriber, 4)[2:])
}

func (s *stack) shardChannels(t *testing.T) {
	subscriber, channels := s.conn(t), s.keyOnEachMaster(t, "channel:")
	for i, channel := range channels {
		require.Equal(t, confirmation("ssubscribe", channel, i+1), subscriber.Must(t, "SSUBSCRIBE", channel))
		require.EqualValues(t, 1, s.proxy.Client.SPublish(t.Context(), channel, "x").Val())
		require.Equal(t, testenv.Encode("smessage", channel, "x"), subscriber.Next(t))
	}
	require.ElementsMatch(t, channels, s.proxy.Client.PubSubShardChannels(t.Context(), "*").Val())
	send(t, subscriber, "SUNSUBSCRIBE", "PING")
	for left := range slices.Backward(channels) {
		require.Regexp(t, fmt.Sprintf("(?s)sunsubscribe.*\n:%d\r\n$", left), subscriber.Next(t))
	}
	require.Equal(t, "+PONG\r\n", subscriber.Next(t))
}

func (s *stack) notifications(t *testing.T) {
	const channel = "__keyevent@0__:set"
	keys, subscriber := s.keyOnEachMaster(t, "noted:"), s.conn(t, "CONFIG SET notify-keyspace-events E$")
	require.Equal(t, confirmation("subscribe", channel, 1), subscriber.Must(t, "SUBSCRIBE", channel))
	for _, key := range keys {
		require.NoError(t, s.proxy.Client.Set(t.Context(), key, 1, 0).Err())
		for message := ""; message != testenv.Encode("message", channel, key); message = subscriber.Next(t) {
			require.NotContains(t, message, "noted:")
		}
	}
	require.NoError(t, s.proxy.Client.ConfigSet(t.Context(), "notify-keyspace-events", "").Err())
}

func (s *stack) tracking(t *testing.T) {
	keys := s.keyOnEachMaster(t, "tracked:")
	conn := s.conn(t, "HELLO 3", "CLIENT TRACKING ON OPTIN", "CLIENT CACHING YES", "MGET "+strings.Join(keys, " "))
	for _, key := range keys {
		require.NoError(t, s.proxy.Client.Set(t.Context(), key, 1, 0).Err())
		require.Equal(t, ">2\r\n"+testenv.Bulk("invalidate")+testenv.Encode(key), conn.Next(t))
	}
}

func (s *stack) monitor(t *testing.T) {
	keys, conn := s.keyOnEachMaster(t, "seen:"), s.conn(t, "MONITOR")
	for _, key := range keys {
		require.NoError(t, s.proxy.Client.Set(t.Context(), key, 1, 0).Err())
		for line := ""; !strings.Contains(line, key); {
			line = conn.Next(t)
		}
	}
}
