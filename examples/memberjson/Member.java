package memberjson;

import java.util.Date;

public class Member {
    public long id;
    public String username, password, phone, email, money;
    public Date createTime, updateTime, lastLoginTime;
    public double integral;

    @Override
    public String toString() {
        return "%s %s <%s>: %s points, %s money, joined %s, last seen %s".formatted(
            id, username, email, integral, money, createTime.toInstant(), lastLoginTime == null ? "never" : lastLoginTime.toInstant());
    }
}
