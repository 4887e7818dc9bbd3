/** One sensor's CUSUM and Shewhart chart, fused so that a reading needs one look-up of state. */
public class Detectors {
    static final String HEADER = "id,value,timestamp,cusum,shewhart";

    public double above;
    public double below;
    public double count;
    public double mean;
    public double squares;

    /** The line to write, or null if neither gives a signal. */
    String alarm(Reading reading) {
        double value = reading.value;
        above = Math.max(value - 51 + above, 0);
        below = Math.min(value - 49 + below, 0);
        int cusum = above > 8 ? 1 : below < -8 ? -1 : 0;
        if (cusum != 0) {
            above = 0;
            below = 0;
        }
        double deviation = value - mean;
        count += 1;
        mean += deviation / count;
        squares += deviation * (value - mean);
        double limit = 3 * Math.sqrt(squares / count);
        int shewhart = value > mean + limit ? 1 : value < mean - limit ? -1 : 0;
        if (cusum == 0 && shewhart == 0) {
            return null;
        }
        return reading.id + ',' + value + ',' + reading.timestamp + ',' + cusum + ',' + shewhart;
    }
}
