import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;

/** Lighter than FileSink, with no buckets or commits. Tasks append whole lines, so they can share one file. */
record AppendedLines(String path) implements Sink<String> {
    private static final int BUFFERED_CHARACTERS = 1 << 16;

    public SinkWriter<String> createWriter(WriterInitContext context) throws IOException {
        OutputStream file = new FileOutputStream(path, true);
        StringBuilder lines = new StringBuilder();
        return new SinkWriter<>() {
            public void write(String line, Context context) throws IOException {
                if (lines.append(line).append('\n').length() >= BUFFERED_CHARACTERS) {
                    flush(false);
                }
            }

            public void flush(boolean isLast) throws IOException {
                file.write(lines.toString().getBytes(StandardCharsets.UTF_8));
                lines.setLength(0);
            }

            public void close() throws IOException {
                file.close();
            }
        };
    }
}
