import java.time.Duration;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** Flink's own sliding windows, aggregated incrementally. Each reading still updates all 30 of its windows. */
class SlidingWindows {
    static DataStream<String> of(KeyedStream<Reading, String> sensors) {
        Duration size = Duration.ofMillis(Summary.SIZE_MS);
        Duration slide = Duration.ofMillis(Summary.SLIDE_MS);
        return sensors.window(SlidingEventTimeWindows.of(size, slide)).aggregate(new Summarise(), new Format());
    }

    static class Summarise implements AggregateFunction<Reading, Summary, Summary> {
        public Summary createAccumulator() {
            return new Summary();
        }

        public Summary add(Reading reading, Summary summary) {
            return summary.add(reading.value);
        }

        public Summary merge(Summary one, Summary other) {
            return one.merge(other);
        }

        public Summary getResult(Summary summary) {
            return summary;
        }
    }

    static class Format implements WindowFunction<Summary, String, String, TimeWindow> {
        public void apply(String id, TimeWindow window, Iterable<Summary> only, Collector<String> out) {
            out.collect(only.iterator().next().line(id, window.getStart()));
        }
    }
}
