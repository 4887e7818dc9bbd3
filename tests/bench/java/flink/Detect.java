import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.util.Collector;

/** Both detectors and the filter in one keyed operator. */
class Detect extends RichFlatMapFunction<Reading, String> {
    private transient ValueState<Detectors> state;

    public void open(OpenContext context) {
        state = getRuntimeContext().getState(new ValueStateDescriptor<>("detectors", Types.POJO(Detectors.class)));
    }

    public void flatMap(Reading reading, Collector<String> out) throws Exception {
        // Heap state can be changed in place, which saves an `update` for each reading.
        Detectors detectors = state.value();
        if (detectors == null) {
            detectors = new Detectors();
            state.update(detectors);
        }
        String alarm = detectors.alarm(reading);
        if (alarm != null) {
            out.collect(alarm);
        }
    }
}
