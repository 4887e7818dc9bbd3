import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.io.Writer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.shade.org.apache.zookeeper.server.NIOServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/**
 * `detect` in a local cluster. A request is the input and the output, which pass through a topology that is
 * already running. A spout and one fused bolt take a core each, and share a worker, so nothing is serialised.
 */
public class StormJobs {
    private static final String END = "end";
    private static final AtomicReference<CsvReadings> waitingInput = new AtomicReference<>();
    private static final Semaphore finished = new Semaphore(0);
    private static volatile Writer output;
    private static volatile int inputsFinished;

    public static void main(String[] unused) throws Exception {
        Jobs.keepLogsOutOfAnswers();
        TopologyBuilder builder = new TopologyBuilder();
        builder.setSpout("readings", new Readings());
        builder.setBolt("detect", new Detect())
            .fieldsGrouping("readings", new Fields("id"))
            .allGrouping("readings", END);
        cluster().submitTopology("detect", tuning(), builder.createTopology());
        Jobs.serve(request -> run(request[0], request[1]));
    }

    private static Config tuning() {
        Config config = new Config();
        // No tuple is tracked, since Contextor runs without checkpoints too.
        config.setNumAckers(0);
        config.setNumEventLoggers(0);
        config.setStatsSampleRate(0.0001);
        // Tuples cross the queue in batches, since latency is not measured.
        config.put(Config.TOPOLOGY_PRODUCER_BATCH_SIZE, 1000);
        config.put(Config.TOPOLOGY_BATCH_FLUSH_INTERVAL_MILLIS, 100);
        config.put(Config.TOPOLOGY_DISABLE_LOADAWARE_MESSAGING, true);
        return config;
    }

    private static double run(String inputPath, String outputPath) throws Exception {
        long began = System.nanoTime();
        try (CsvReadings input = new CsvReadings(new FileInputStream(inputPath));
                Writer file = Files.newBufferedWriter(Path.of(outputPath))) {
            file.write(Detectors.HEADER + '\n');
            output = file;
            waitingInput.set(input);
            if (!finished.tryAcquire(5, TimeUnit.MINUTES)) {
                throw new TimeoutException("the topology has come to a halt");
            }
        }
        return (System.nanoTime() - began) / 1e9;
    }

    public static class Readings extends BaseRichSpout {
        /** Storm does some bookkeeping between calls, which several tuples can share. */
        private static final int TUPLES_PER_CALL = 100;

        private transient SpoutOutputCollector collector;
        private transient CsvReadings input;
        private transient int inputsRead;

        public void open(Map<String, Object> config, TopologyContext context, SpoutOutputCollector collector) {
            this.collector = collector;
        }

        public void nextTuple() {
            // Said until it is heard: Storm does not flush what it has held back for a full queue, unless more follows.
            if (inputsFinished < inputsRead) {
                collector.emit(END, new Values(inputsRead));
                collector.flush();
            } else if (input == null) {
                input = waitingInput.getAndSet(null);
            }
            try {
                for (int sent = 0; input != null && sent < TUPLES_PER_CALL; sent++) {
                    Reading reading = input.next();
                    if (reading != null) {
                        collector.emit(new Values(reading.id, reading));
                    } else {
                        input = null;
                        inputsRead++;
                    }
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("id", "reading"));
            declarer.declareStream(END, new Fields("input"));
        }
    }

    public static class Detect extends BaseRichBolt {
        private transient Map<String, Detectors> sensors;

        public void prepare(Map<String, Object> config, TopologyContext context, OutputCollector collector) {
            sensors = new HashMap<>();
        }

        public void execute(Tuple tuple) {
            if (tuple.getSourceStreamId().equals(END)) {
                if (inputsFinished < tuple.getInteger(0)) {
                    inputsFinished = tuple.getInteger(0);
                    sensors.clear();
                    finished.release();
                }
                return;
            }
            Reading reading = (Reading) tuple.getValue(1);
            String alarm = sensors.computeIfAbsent(reading.id, id -> new Detectors()).alarm(reading);
            if (alarm != null) {
                try {
                    output.append(alarm).append('\n');
                } catch (IOException error) {
                    throw new UncheckedIOException(error);
                }
            }
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }

    /** The ZooKeeper that LocalCluster would start listens on every interface. */
    private static LocalCluster cluster() throws Exception {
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
