import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisCluster;

/** Given host:port and keys, prints each key's value and then the nodes that JedisCluster has learned of. */
void main(String[] args) throws Exception {
    try (JedisCluster cluster = new JedisCluster(HostAndPort.parseString(args[0]), 30_000)) {
        for (int i = 1; i < args.length; i++) {
            IO.println(cluster.get(args[i]));
        }
        IO.println(cluster.getClusterNodes().keySet());
    }
}
