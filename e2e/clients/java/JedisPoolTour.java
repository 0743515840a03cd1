import redis.clients.jedis.*;

/** The tour with JedisPool, in the part of the API that every Jedis since 2.1.0 has. */
@SuppressWarnings("deprecation")
void main(String[] args) throws Exception {
    int size = Integer.parseInt(args[1]);
    JedisPoolConfig config = new JedisPoolConfig();
    for (var setter : JedisPoolConfig.class.getMethods()) {
        if (Set.of("setMaxActive", "setMaxTotal").contains(setter.getName())) setter.invoke(config, size); // renamed in 2.3
    }
    JedisPool pool = new JedisPool(config, "127.0.0.1", Integer.parseInt(args[0]));

    List<Jedis> held = new ArrayList<>();
    while (held.size() < size) held.add(pool.getResource());
    held.parallelStream().forEach(each -> each.incr("pooled"));
    say("pool", held.getFirst().get("pooled"));
    System.in.read();
    held.forEach(pool::returnResource);

    Jedis jedis = pool.getResource(), other = pool.getResource();
    say("read-through", jedis.get("email:1"), jedis.hgetAll("member:1").get("name"), jedis.get("email:404"));

    Pipeline pipeline = jedis.pipelined();
    for (int id = 1; id <= 3; id++) {
        pipeline.get("email:" + id);
        pipeline.incr("piped");
    }
    say("pipeline", pipeline.syncAndReturnAll().toArray());

    jedis.watch("email:4");
    Transaction transaction = jedis.multi();
    transaction.get("email:4");
    transaction.incr("balance");
    say("transaction", transaction.exec().toArray());

    jedis.watch("balance");
    other.incr("balance");
    transaction = jedis.multi();
    transaction.incr("balance");
    List<Object> replies = transaction.exec();
    say("conflict", replies == null || replies.isEmpty() ? "aborted" : "committed", jedis.get("balance"));

    jedis.subscribe(new JedisPubSub() {
        public void onSubscribe(String channel, int count) { other.publish(channel, "hello"); }
        public void onMessage(String channel, String message) { say("message", channel, message); unsubscribe(); }
        public void onUnsubscribe(String channel, int count) {}
        public void onPMessage(String pattern, String channel, String message) {}
        public void onPSubscribe(String pattern, int count) {}
        public void onPUnsubscribe(String pattern, int count) {}
    }, "news");

    say("afterwards", jedis.incr("pooled"));
    System.in.read();
    pool.destroy();
}

void say(String step, Object... replies) {
    StringBuilder line = new StringBuilder(step);
    for (Object reply : replies) line.append(' ').append(reply == null ? "nil" : reply);
    IO.println(line);
}
