package memberhash;

import common.Cache;
import redis.clients.jedis.Jedis;

/** Prints two members, then edits one field of a third, which the proxy loads before it applies the HSET. */
public class After {
    void main() {
        try (Cache cache = new Cache(); Jedis jedis = cache.borrow()) {
            IO.println(Member.read(jedis, "memberVO"));
            IO.println(Member.read(jedis, "member:2"));
            jedis.hset("member:3", "phone", "555-0199");
            IO.println(Member.read(jedis, "member:3"));
        }
    }
}
