import redis.clients.jedis.JedisShardInfo;
import redis.clients.jedis.ShardedJedis;

/**
 * Prints, for each base64 key on standard input, one digit: the shard that ShardedJedis chooses.
 * The arguments are whether to use key tags, then weight:name for each shard. It connects to nothing.
 */
void main(String[] args) throws Exception {
    List<JedisShardInfo> shards = new ArrayList<>();
    for (int i = 1; i < args.length; i++) {
        String[] shard = args[i].split(":", -1);
        // The constructors that take a weight differ between versions.
        shards.add(new JedisShardInfo("127.0.0.1", i, shard[1].isEmpty() ? null : shard[1]) {
            @Override
            public int getWeight() {
                return Integer.parseInt(shard[0]);
            }
        });
    }
    ShardedJedis jedis = Boolean.parseBoolean(args[0])
        ? new ShardedJedis(shards, ShardedJedis.DEFAULT_KEY_TAG_PATTERN)
        : new ShardedJedis(shards);
    StringBuilder chosen = new StringBuilder();
    new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().forEach(line -> {
        String key = new String(Base64.getDecoder().decode(line), StandardCharsets.UTF_8);
        chosen.append(shards.indexOf(jedis.getShardInfo(key)));
    });
    IO.print(chosen);
}
