package memberjson;

import com.alibaba.fastjson.JSON;
import com.fasterxml.jackson.databind.ObjectMapper;
import common.Cache;
import common.Database;
import java.sql.ResultSet;
import java.sql.SQLException;
import redis.clients.jedis.Jedis;

/** Prints the members whose ids are given, caching each as a JSON string. */
public class Before {
    void main(String[] ids) throws Exception {
        try (Cache cache = new Cache()) {
            for (String id : ids) IO.println(find(cache, id));
        }
    }

    static Member find(Cache cache, String id) throws Exception {
        String key = "tb_member:id:" + id;
        try (Jedis jedis = cache.borrow()) {
            if (jedis.get(key) != null) return new ObjectMapper().readValue(jedis.get(key), Member.class);
            Member member = Database.selectOne("SELECT * FROM tb_member WHERE id = ?", id, Before::fromRow);
            if (member != null) jedis.set(key, JSON.toJSONString(member));
            return member;
        }
    }

    static Member fromRow(ResultSet row) throws SQLException {
        Member member = new Member();
        member.id = row.getLong("id");
        member.username = row.getString("username");
        member.password = row.getString("password");
        member.phone = row.getString("phone");
        member.email = row.getString("email");
        member.createTime = row.getTimestamp("create_time");
        member.updateTime = row.getTimestamp("update_time");
        member.lastLoginTime = row.getTimestamp("last_login_time");
        member.integral = row.getDouble("integral");
        member.money = row.getString("money");
        return member;
    }
}
