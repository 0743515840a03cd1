package expiring;

import common.Cache;
import common.Database;
import java.sql.SQLException;
import redis.clients.jedis.Jedis;

/** Prints the discounts of the coupons given, caching each until it runs out. */
public class Before {
    static final String VALID_COUPON = """
        SELECT percent, TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), valid_until) AS seconds_left
        FROM coupon WHERE code = ? AND valid_until > UTC_TIMESTAMP()""";

    void main(String[] codes) throws SQLException {
        try (Cache cache = new Cache(); Jedis jedis = cache.borrow()) {
            for (String code : codes) {
                String percent = discount(jedis, code);
                IO.println(code + (percent == null ? " is not valid" : " takes off " + percent + "%"));
            }
        }
    }

    static String discount(Jedis jedis, String code) throws SQLException {
        String key = "coupon:" + code;
        String cached = jedis.hget(key, "percent");
        if (cached != null) return cached;
        return Database.selectOne(VALID_COUPON, code, row -> {
            jedis.hset(key, "code", code);
            jedis.hset(key, "percent", row.getString("percent"));
            jedis.expire(key, row.getInt("seconds_left"));
            return row.getString("percent");
        });
    }
}
