import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/**
 * Sliding windows written by hand: a reading updates one pane, and a sensor has one timer, which merges panes.
 * It relies on each sensor's readings being in order.
 */
class PaneWindows extends KeyedProcessFunction<String, Reading, String> {
    /** Oldest first, and changed in place. */
    private transient ValueState<List<Summary>> state;

    public void open(OpenContext context) {
        state = getRuntimeContext().getState(new ValueStateDescriptor<>("panes", Types.LIST(Types.POJO(Summary.class))));
    }

    public void processElement(Reading reading, Context context, Collector<String> out) throws Exception {
        long start = reading.timestamp - reading.timestamp % Summary.SLIDE_MS;
        List<Summary> panes = state.value();
        if (panes == null) {
            panes = new ArrayList<>();
            state.update(panes);
            context.timerService().registerEventTimeTimer(start + Summary.SLIDE_MS - 1);
        }
        if (panes.isEmpty() || panes.get(panes.size() - 1).start != start) {
            Summary pane = new Summary();
            pane.start = start;
            panes.add(pane);
        }
        panes.get(panes.size() - 1).add(reading.value);
    }

    public void onTimer(long last, OnTimerContext context, Collector<String> out) throws Exception {
        List<Summary> panes = state.value();
        long start = last + 1 - Summary.SIZE_MS;
        Summary window = new Summary();
        for (int at = 0; at < panes.size() && panes.get(at).start <= last; at++) {
            window.merge(panes.get(at));
        }
        if (window.count > 0) {
            out.collect(window.line(context.getCurrentKey(), start));
        }
        if (panes.get(0).start == start) {
            panes.remove(0);
        }
        if (panes.isEmpty()) {
            state.clear();
        } else {
            context.timerService().registerEventTimeTimer(last + Summary.SLIDE_MS);
        }
    }
}
