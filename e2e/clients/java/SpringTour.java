import org.apache.commons.pool2.impl.GenericObjectPoolConfig;
import org.springframework.data.redis.connection.*;
import org.springframework.data.redis.connection.lettuce.*;
import org.springframework.data.redis.core.*;
import org.springframework.data.redis.listener.*;

/** The tour with Lettuce under Spring Data Redis. */
void main(String[] args) throws Exception {
    var server = new RedisStandaloneConfiguration("127.0.0.1", Integer.parseInt(args[0]));
    pool(server, Integer.parseInt(args[1]));

    var factory = new LettuceConnectionFactory(server);
    factory.start();
    var redis = new StringRedisTemplate(factory);
    var values = redis.opsForValue();
    // Spring Boot's health check reads this.
    Objects.requireNonNull(redis.execute((RedisCallback<Properties>) c -> c.serverCommands().info("server")).get("redis_version"));
    say("read-through", Arrays.asList(values.get("email:1"), redis.opsForHash().entries("member:1").get("name"), values.get("email:404")));

    say("pipeline", redis.executePipelined(session(() -> {
        for (int id = 1; id <= 3; id++) {
            values.get("email:" + id);
            values.increment("piped");
        }
        return null;
    })));

    say("transaction", redis.execute(session(() -> {
        redis.watch("email:4");
        redis.multi();
        values.get("email:4");
        values.increment("balance");
        return redis.exec();
    })));

    List<Object> replies = redis.execute(session(() -> {
        redis.watch("balance");
        CompletableFuture.runAsync(() -> values.increment("balance")).join(); // a session is bound to its thread
        redis.multi();
        values.increment("balance");
        return redis.exec();
    }));
    say("conflict", List.of(replies == null || replies.isEmpty() ? "aborted" : "committed", values.get("balance")));

    var received = new CompletableFuture<Message>();
    var container = new RedisMessageListenerContainer();
    container.setConnectionFactory(factory);
    container.addMessageListener((message, _) -> received.complete(message), new ChannelTopic("news"));
    container.afterPropertiesSet();
    container.start();
    redis.convertAndSend("news", "hello");
    say("message", List.of(new String(received.get().getChannel()), new String(received.get().getBody())));
    container.destroy();

    say("afterwards", List.of(values.increment("pooled")));
    System.in.read();
    factory.destroy();
}

/** By default Spring shares one connection, so the pool has a factory of its own. */
void pool(RedisStandaloneConfiguration server, int size) throws Exception {
    var limits = new GenericObjectPoolConfig<io.lettuce.core.api.StatefulConnection<?, ?>>();
    limits.setMaxTotal(size);
    var factory = new LettuceConnectionFactory(server, LettucePoolingClientConfiguration.builder().poolConfig(limits).build());
    factory.setShareNativeConnection(false);
    factory.start();
    List<DefaultStringRedisConnection> held =
        Stream.generate(factory::getConnection).limit(size).map(DefaultStringRedisConnection::new).toList();
    held.parallelStream().forEach(each -> each.incr("pooled"));
    say("pool", List.of(held.getFirst().get("pooled")));
    System.in.read();
    held.forEach(RedisConnection::close);
    factory.destroy();
}

SessionCallback<List<Object>> session(Supplier<List<Object>> commands) {
    return new SessionCallback<>() {
        @Override public <K, V> List<Object> execute(RedisOperations<K, V> bound) { return commands.get(); }
    };
}

void say(String step, List<?> replies) {
    IO.println(step + " " + replies.stream().map(reply -> Objects.toString(reply, "nil")).collect(Collectors.joining(" ")));
}
