import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;

/**
 * Runs a job for each line of tab-separated arguments on standard input, and answers with its seconds.
 * The JVM lives on between them, so a timed job runs on code that the JIT has already compiled.
 */
class Jobs {
    interface Job {
        double seconds(String[] arguments) throws Exception;
    }

    private static final PrintStream ANSWERS = System.out;

    /** Call it before any logger starts. */
    static void keepLogsOutOfAnswers() {
        System.setOut(System.err);
    }

    static void serve(Job job) {
        int code = 0;
        try (BufferedReader requests = new BufferedReader(new InputStreamReader(System.in))) {
            for (String request; (request = requests.readLine()) != null; ) {
                ANSWERS.println(job.seconds(request.split("\t")));
            }
        } catch (Throwable error) {
            error.printStackTrace();
            code = 1;
        }
        // A cluster's threads would keep the JVM alive.
        Runtime.getRuntime().halt(code);
    }
}
