package common;

import redis.clients.jedis.Jedis;
import redis.clients.jedis.JedisPool;
import redis.clients.jedis.JedisPoolConfig;

/** A pool of connections to REDIS_PORT, which is Redis's port or the proxy's. */
public final class Cache implements AutoCloseable {
    private final JedisPool pool;

    public Cache() {
        JedisPoolConfig config = new JedisPoolConfig();
        config.setMaxTotal(30);
        pool = new JedisPool(config, "127.0.0.1", Integer.parseInt(System.getenv("REDIS_PORT")));
    }

    /** Authenticates on every borrow, as many apps do, if REDIS_PASSWORD is set. */
    public Jedis borrow() {
        Jedis jedis = pool.getResource();
        String password = System.getenv("REDIS_PASSWORD");
        if (password != null) jedis.auth(password);
        return jedis;
    }

    @Override
    public void close() {
        pool.close();
    }
}
