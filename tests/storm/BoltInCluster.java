import java.io.File;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.shade.net.minidev.json.JSONValue;
import org.apache.storm.shade.org.apache.zookeeper.server.NIOServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.ShellBolt;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.IRichBolt;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/**
 * Runs a spout, the command in its arguments as a ShellBolt, and a collecting bolt in a local cluster.
 * Writes what became of every tuple to events.jsonl.
 */
public class BoltInCluster {
    static final int READINGS = 2000;
    static final int UNREADABLE = 7;
    static final int NOT_A_NUMBER = 8;
    /** The collector fails the alarm of this reading, and the window that this one closes. */
    static final int FAILED_ALARM = 1095;
    static final int FAILED_WINDOW = 1498;
    static final int HEARTBEAT_TIMEOUT_SECONDS = 5;

    static final Queue<String> events = new ConcurrentLinkedQueue<>();
    static final CountDownLatch unsettled = new CountDownLatch(READINGS);
    static final CountDownLatch lastUnsettled = new CountDownLatch(1);
    static volatile int released = READINGS - 1;

    public static class Contextor extends ShellBolt implements IRichBolt {
        Contextor(String... command) {
            super(command);
            changeChildCWD(false);
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declareStream("alarms", new Fields("id", "n", "value"));
            declarer.declareStream("windows", new Fields("id", "last"));
        }

        public Map<String, Object> getComponentConfiguration() {
            return Map.of(Config.TOPOLOGY_TICK_TUPLE_FREQ_SECS, 1);
        }
    }

    public static class Readings extends BaseRichSpout {
        SpoutOutputCollector collector;
        int next;

        public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector collector) {
            this.collector = collector;
        }

        public void nextTuple() {
            if (next <= released) {
                int n = next++;
                Object value = n == UNREADABLE ? "warm" : n == NOT_A_NUMBER ? Double.NaN : n % 100 + 0.5;
                collector.emit(new Values(value, n, "Kessel/\u00fc" + n % 2), n);
            }
        }

        public void ack(Object id) {
            settle("acked", id);
        }

        public void fail(Object id) {
            settle("failed", id);
        }

        void settle(String how, Object id) {
            events.add(JSONValue.toJSONString(Map.of(how, id)));
            (id.equals(READINGS) ? lastUnsettled : unsettled).countDown();
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("value", "n", "id"));
        }
    }

    public static class Collector extends BaseRichBolt {
        OutputCollector collector;

        public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector collector) {
            this.collector = collector;
        }

        public void execute(Tuple tuple) {
            String stream = tuple.getSourceStreamId();
            events.add(JSONValue.toJSONString(Map.of(stream, tuple.getValues())));
            if (((Number) tuple.getValue(1)).intValue() == (stream.equals("alarms") ? FAILED_ALARM : FAILED_WINDOW)) {
                collector.fail(tuple);
            } else {
                collector.ack(tuple);
            }
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }

    public static void main(String[] command) {
        int code = 1;
        try {
            code = run(command) ? 0 : 1;
            Files.write(Path.of("events.jsonl"), events);
        } catch (Throwable error) {
            error.printStackTrace();
        }
        // A clean shutdown takes longer than the test. The bolts end with their input.
        Runtime.getRuntime().halt(code);
    }

    static boolean run(String[] command) throws Exception {
        TopologyBuilder builder = new TopologyBuilder();
        builder.setSpout("sensors", new Readings());
        builder.setBolt("contextor", new Contextor(command), 2).fieldsGrouping("sensors", new Fields("id"));
        builder.setBolt("collector", new Collector())
            .shuffleGrouping("contextor", "alarms")
            .shuffleGrouping("contextor", "windows");
        Config config = new Config();
        config.setNumAckers(1);
        config.put(Config.TOPOLOGY_SUBPROCESS_TIMEOUT_SECS, HEARTBEAT_TIMEOUT_SECONDS);
        cluster().submitTopology("readings", config, builder.createTopology());
        if (!unsettled.await(120, TimeUnit.SECONDS)) {
            return false;
        }
        // One more reading, after a silence that only heartbeats can bridge.
        TimeUnit.SECONDS.sleep(HEARTBEAT_TIMEOUT_SECONDS + 2);
        released = READINGS;
        return lastUnsettled.await(60, TimeUnit.SECONDS);
    }

    /** The ZooKeeper that LocalCluster would start listens on every interface. */
    static LocalCluster cluster() throws Exception {
        NIOServerCnxnFactory zooKeeper = new NIOServerCnxnFactory();
        zooKeeper.configure(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        File data = Files.createDirectories(Path.of("zookeeper")).toFile();
        zooKeeper.startup(new ZooKeeperServer(data, data, 2000));
        return new LocalCluster.Builder()
            .withSupervisors(1)
            .withDaemonConf(Config.STORM_ZOOKEEPER_SERVERS, List.of("127.0.0.1"))
            .withDaemonConf(Config.STORM_ZOOKEEPER_PORT, zooKeeper.getLocalPort())
            .withDaemonConf(Config.STORM_LOCAL_HOSTNAME, "localhost")
            .build();
    }
}
