package memberhash;

import common.Cache;
import common.Database;
import java.sql.SQLException;
import java.util.List;
import redis.clients.jedis.Jedis;

/** Prints two members that are cached as hashes, then edits one field of a third. */
public class Before {
    void main() throws SQLException {
        try (Cache cache = new Cache(); Jedis jedis = cache.borrow()) {
            ensureCached(jedis, "memberVO", 1);
            IO.println(Member.read(jedis, "memberVO"));
            ensureCached(jedis, "member:2", 2);
            IO.println(Member.read(jedis, "member:2"));
            ensureCached(jedis, "member:3", 3);
            jedis.hset("member:3", "phone", "555-0199");
            IO.println(Member.read(jedis, "member:3"));
        }
    }

    static void ensureCached(Jedis jedis, String key, long id) throws SQLException {
        if (jedis.hget(key, "id") != null) return;
        Database.selectOne("SELECT * FROM tb_member WHERE id = ?", id, row -> {
            // The email is forgotten here. Behind the proxy, a missing field is completed from MySQL.
            for (String field : List.of("id", "username", "password", "phone", "money")) jedis.hset(key, field, row.getString(field));
            return null;
        });
    }
}
