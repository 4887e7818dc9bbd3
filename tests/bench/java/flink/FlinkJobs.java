import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * The workloads as DataStream jobs. A request is: detect|panes|sliding, a layout, the input and the output.
 *
 * <p>One task reads the file, since splits that are read side by side would mix up a sensor's readings. Its
 * fetcher thread parses, so even one task uses two cores. The layouts are:
 *
 * <ul>
 *   <li>keyby-1 and keyby-2: an ordinary keyBy, with one or two keyed tasks behind it.
 *   <li>chained: one task that is declared to be keyed already, so that no row is serialised. The API for that
 *       is experimental, and the job cannot be scaled out.
 * </ul>
 */
public class FlinkJobs {
    private static final Map<String, String> TUNING = Map.of(
        // Chained operators hand rows on without copying them.
        "pipeline.object-reuse", "true",
        // A type that would fall back to Kryo is an error.
        "pipeline.generic-types", "false",
        // State stays as objects on the heap. Checkpoints are off, as they are by default.
        "state.backend.type", "hashmap",
        // Batch mode would sort the input by key.
        "execution.runtime-mode", "STREAMING",
        // Only full buffers are sent, since latency is not measured.
        "execution.buffer-timeout.enabled", "false",
        // Windows close soon, which keeps the state small at this speed.
        "pipeline.auto-watermark-interval", "20 ms");

    private static final Map<String, String> LOOPBACK_ONLY = Map.of(
        "rest.address", "127.0.0.1",
        "rest.bind-address", "127.0.0.1",
        "jobmanager.bind-host", "127.0.0.1",
        "taskmanager.host", "127.0.0.1",
        "taskmanager.bind-host", "127.0.0.1");

    public static void main(String[] unused) {
        Jobs.keepLogsOutOfAnswers();
        Jobs.serve(request -> run(request[0], request[1], request[2], request[3]));
    }

    /** The time is the job's own, without the start of its cluster. */
    private static double run(String workload, String layout, String input, String output) throws Exception {
        Configuration configuration = Configuration.fromMap(TUNING);
        configuration.addAll(Configuration.fromMap(LOOPBACK_ONLY));
        int tasks = layout.equals("keyby-2") ? 2 : 1;
        StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(tasks, configuration);

        boolean detects = workload.equals("detect");
        WatermarkStrategy<Reading> watermarks = detects
            ? WatermarkStrategy.noWatermarks()
            : WatermarkStrategy.<Reading>forMonotonousTimestamps()
                .withTimestampAssigner((reading, previous) -> reading.timestamp);
        ReadingFormat format = new ReadingFormat(input.endsWith(".jsonl"));
        FileSource<Reading> file =
            FileSource.forRecordStreamFormat(format, new org.apache.flink.core.fs.Path(input)).build();
        DataStream<Reading> readings = flink.fromSource(file, watermarks, "readings").setParallelism(1);

        KeySelector<Reading, String> id = reading -> reading.id;
        KeyedStream<Reading, String> sensors = layout.equals("chained")
            ? DataStreamUtils.reinterpretAsKeyedStream(readings, id, Types.STRING)
            : readings.keyBy(id, Types.STRING);
        DataStream<String> lines = switch (workload) {
            case "detect" -> sensors.flatMap(new Detect());
            case "panes" -> sensors.process(new PaneWindows());
            case "sliding" -> SlidingWindows.of(sensors);
            default -> throw new IllegalArgumentException(workload);
        };
        Files.writeString(Path.of(output), (detects ? Detectors.HEADER : Summary.HEADER) + '\n');
        lines.sinkTo(new AppendedLines(output));
        return flink.execute(workload).getNetRuntime() / 1e3;
    }
}
