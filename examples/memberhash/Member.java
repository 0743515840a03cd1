package memberhash;

import redis.clients.jedis.Jedis;

public record Member(String id, String username, String password, String phone, String money, String email) {
    static Member read(Jedis jedis, String key) {
        return new Member(jedis.hget(key, "id"), jedis.hget(key, "username"), jedis.hget(key, "password"),
            jedis.hget(key, "phone"), jedis.hget(key, "money"), jedis.hget(key, "email"));
    }

    @Override
    public String toString() {
        return "%s %s <%s>: phone %s, %s money".formatted(id, username, email, phone, money);
    }
}
