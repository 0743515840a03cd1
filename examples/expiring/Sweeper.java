package expiring;

import common.Cache;
import redis.clients.jedis.Jedis;

/** Deletes those of the coupons given that have no expiry. It works unchanged: TTL and DEL load nothing. */
public class Sweeper {
    void main(String[] codes) {
        try (Cache cache = new Cache(); Jedis jedis = cache.borrow()) {
            for (String code : codes) {
                boolean swept = jedis.ttl("coupon:" + code) < 0;
                if (swept) jedis.del("coupon:" + code);
                IO.println(code + (swept ? " swept" : " kept"));
            }
        }
    }
}
