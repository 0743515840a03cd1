package expiring;

import common.Cache;
import redis.clients.jedis.Jedis;

/** Prints the discounts of the coupons given. The mapping takes care of their expiry. */
public class After {
    void main(String[] codes) {
        try (Cache cache = new Cache(); Jedis jedis = cache.borrow()) {
            for (String code : codes) {
                String percent = jedis.hget("coupon:" + code, "percent");
                IO.println(code + (percent == null ? " is not valid" : " takes off " + percent + "%"));
            }
        }
    }
}
