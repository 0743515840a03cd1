package common;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.Properties;

/** MySQL at JDBC_URL, with DATETIME columns in UTC. Only the Before programs use it. */
public final class Database {
    public interface RowReader<T> {
        T read(ResultSet row) throws SQLException;
    }

    /** Returns the first row, or null if there is none. */
    public static <T> T selectOne(String sql, Object parameter, RowReader<T> reader) throws SQLException {
        System.err.println("not in the cache: " + parameter);
        Properties settings = new Properties();
        settings.put("connectionTimeZone", "UTC");
        try (Connection connection = DriverManager.getConnection(System.getenv("JDBC_URL"), settings);
                PreparedStatement statement = connection.prepareStatement(sql)) {
            statement.setObject(1, parameter);
            ResultSet rows = statement.executeQuery();
            return rows.next() ? reader.read(rows) : null;
        }
    }
}
