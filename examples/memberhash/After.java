package memberhash;

import common.Cache;
import redis.clients.jedis.Jedis;

/** Prints two members, then edits one field of a third, which the proxy loads before it applies the HSET. */
public class After {
    public static void main(String[] args) {
        try (Cache cache = new Cache(); Jedis jedis = cache.borrow()) {
            System.out.println(Member.read(jedis, "memberVO"));
            System.out.println(Member.read(jedis, "member:2"));
            jedis.hset("member:3", "phone", "555-0199");
            System.out.println(Member.read(jedis, "member:3"));
        }
    }
}
