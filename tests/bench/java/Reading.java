/** Public fields and no constructor make it a POJO, which Flink serialises without Kryo. */
public class Reading {
    public String id;
    public double value;
    public long timestamp;
}
