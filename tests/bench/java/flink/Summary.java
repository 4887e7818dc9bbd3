/** What is kept of a window or a pane, in place of its readings. */
public class Summary {
    static final String HEADER = "id,window_start,value_count,value_mean,value_max";
    static final long SIZE_MS = 600_000;
    static final long SLIDE_MS = 20_000;

    public long start;
    public long count;
    public double sum;
    public double max = Double.NEGATIVE_INFINITY;

    Summary add(double value) {
        count++;
        sum += value;
        max = Math.max(max, value);
        return this;
    }

    Summary merge(Summary other) {
        count += other.count;
        sum += other.sum;
        max = Math.max(max, other.max);
        return this;
    }

    /** The start stays a number, which is cheaper than the date that Contextor writes. */
    String line(String id, long windowStart) {
        return id + ',' + windowStart + ',' + count + ',' + sum / count + ',' + max;
    }
}
