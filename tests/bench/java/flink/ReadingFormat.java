import java.io.IOException;
import java.io.InputStream;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.reader.SimpleStreamFormat;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonFactory;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.StreamReadFeature;

/** Parses straight from the file's bytes, so no line becomes a String and no operator is needed for it. */
class ReadingFormat extends SimpleStreamFormat<Reading> {
    private final boolean isJson;

    ReadingFormat(boolean isJson) {
        this.isJson = isJson;
    }

    public Reader<Reading> createReader(Configuration configuration, FSDataInputStream file) throws IOException {
        return isJson ? json(file) : csv(file);
    }

    public TypeInformation<Reading> getProducedType() {
        return Types.POJO(Reading.class);
    }

    private static Reader<Reading> csv(InputStream file) throws IOException {
        CsvReadings readings = new CsvReadings(file);
        return new Reader<>() {
            public Reading read() throws IOException {
                return readings.next();
            }

            public void close() throws IOException {
                readings.close();
            }
        };
    }

    /** One streaming parser for the whole file, with no tree and no data binding. */
    private static Reader<Reading> json(InputStream file) throws IOException {
        JsonParser parser =
            JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build().createParser(file);
        return new Reader<>() {
            public Reading read() throws IOException {
                if (parser.nextToken() == null) {
                    return null;
                }
                Reading reading = new Reading();
                for (String field; (field = parser.nextFieldName()) != null; ) {
                    parser.nextToken();
                    switch (field) {
                        case "id" -> reading.id = parser.getText();
                        case "value" -> reading.value = parser.getDoubleValue();
                        case "timestamp" -> reading.timestamp = parser.getLongValue();
                        default -> parser.skipChildren();
                    }
                }
                return reading;
            }

            public void close() throws IOException {
                parser.close();
            }
        };
    }
}
