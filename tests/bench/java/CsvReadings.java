import java.io.Closeable;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;

/**
 * Parses bytes in place, since `readLine`, `split` and `parseDouble` would cost more than the engine does.
 * It knows the columns, and no quotes, signs or exponents, so it has less to do than Contextor's parser.
 */
class CsvReadings implements Closeable {
    private static final int LONGEST_LINE = 256;

    private final InputStream input;
    private final byte[] buffer = new byte[1 << 16];
    private int at;
    private int end;

    CsvReadings(InputStream input) throws IOException {
        this.input = input;
        refill();
        skipPast('\n');
    }

    /** Null at the end. */
    Reading next() throws IOException {
        if (end - at < LONGEST_LINE) {
            refill();
        }
        if (at == end) {
            return null;
        }
        Reading reading = new Reading();
        int start = at;
        skipPast(',');
        reading.id = new String(buffer, start, at - 1 - start, StandardCharsets.ISO_8859_1);
        long digits = digitsUntil('.', 0);
        int fraction = at;
        digits = digitsUntil(',', digits);
        double scale = 1;
        for (int place = fraction + 1; place < at; place++) {
            scale *= 10;
        }
        // Both are exact, so the quotient is rounded as `parseDouble` would round it.
        reading.value = digits / scale;
        reading.timestamp = digitsUntil('\n', 0);
        return reading;
    }

    private void skipPast(char mark) {
        int next = at;
        while (buffer[next] != mark) {
            next++;
        }
        at = next + 1;
    }

    private long digitsUntil(char mark, long number) {
        int next = at;
        for (; buffer[next] != mark; next++) {
            number = number * 10 + buffer[next] - '0';
        }
        at = next + 1;
        return number;
    }

    private void refill() throws IOException {
        int kept = end - at;
        System.arraycopy(buffer, at, buffer, 0, kept);
        at = 0;
        end = kept + input.readNBytes(buffer, kept, buffer.length - kept);
    }

    public void close() throws IOException {
        input.close();
    }
}
