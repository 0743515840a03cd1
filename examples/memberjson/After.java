package memberjson;

import com.fasterxml.jackson.databind.ObjectMapper;
import common.Cache;
import redis.clients.jedis.Jedis;

/** Prints the members whose ids are given. A miss now means that there is no such member. */
public class After {
    void main(String[] ids) throws Exception {
        try (Cache cache = new Cache(); Jedis jedis = cache.borrow()) {
            for (String id : ids) {
                String json = jedis.get("tb_member:id:" + id);
                IO.println(json == null ? null : new ObjectMapper().readValue(json, Member.class));
            }
        }
    }
}
