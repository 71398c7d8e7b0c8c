import java.io.StringReader;
import java.math.BigDecimal;
import java.sql.*;
import java.time.LocalDate;
import org.postgresql.PGConnection;

/** Uses the table sale as a JDBC program would, and prints what it sees. */
public class Jdbc {
    static void print(ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            for (String column : columns) System.out.print(rows.getString(column) + " ");
            System.out.println();
        }
    }

    public static void main(String[] arguments) throws Exception {
        try (Connection db = DriverManager.getConnection(arguments[0], "postgres", System.getenv("PGPASSWORD"))) {
            db.setAutoCommit(false);
            PreparedStatement insert = db.prepareStatement("INSERT INTO sale VALUES (?, ?, ?, ?)");
            for (int id = 1; id <= 300; id++) {
                insert.setInt(1, id);
                insert.setString(2, id % 7 == 0 ? null : "shop " + id % 3);
                insert.setObject(3, LocalDate.of(2025, 1, 1).plusDays(id));
                insert.setBigDecimal(4, BigDecimal.valueOf(id, 2));
                insert.addBatch();
            }
            insert.executeBatch();
            db.unwrap(PGConnection.class).getCopyAPI()
                .copyIn("COPY sale FROM STDIN (FORMAT csv)", new StringReader("301,copied,,1.5\n"));
            db.commit();

            Savepoint savepoint = db.setSavepoint();
            try {
                db.createStatement().executeUpdate("INSERT INTO sale (id) VALUES (5)");
            } catch (SQLException error) {
                System.out.println(error.getSQLState());
                db.rollback(savepoint);
            }

            // From the fifth run on, the driver prepares on the server and reads binary results.
            PreparedStatement totals = db.prepareStatement(
                "SELECT shop, sum(amount), max(day) FROM sale WHERE id > ? GROUP BY 1 ORDER BY 1");
            for (int run = 0; run < 12; run++) {
                totals.setInt(1, 25 * run);
                print(totals.executeQuery(), "shop", "sum", "max");
            }

            // A portal stays open while other statements of the session run.
            Statement reading = db.createStatement();
            reading.setFetchSize(40);
            ResultSet rows = reading.executeQuery("SELECT id FROM sale ORDER BY id");
            PreparedStatement update = db.prepareStatement(
                "UPDATE sale SET amount = amount + 1 WHERE id = ?", new String[] {"amount"});
            while (rows.next()) {
                if (rows.getInt(1) % 30 != 0) continue;
                update.setInt(1, rows.getInt(1));
                update.executeUpdate();
                print(update.getGeneratedKeys(), "amount");
            }
            db.commit();

            DatabaseMetaData catalog = db.getMetaData();
            print(catalog.getTables(null, db.getSchema(), "sale", null), "TABLE_NAME", "TABLE_TYPE");
            print(catalog.getColumns(null, db.getSchema(), "sale", null), "COLUMN_NAME", "TYPE_NAME");
            print(catalog.getPrimaryKeys(null, db.getSchema(), "sale"), "COLUMN_NAME");
        }
    }
}
