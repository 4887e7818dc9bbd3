//! The library as a program uses it.

use std::sync::Arc;

use contextor::arrow_array::cast::AsArray;
use contextor::arrow_array::types::{Float64Type, Int8Type, Int64Type};
use contextor::arrow_array::{
    ArrayRef, DictionaryArray, Float32Array, Float64Array, Int8Array, ListArray, RecordBatch, StringArray,
    StringViewArray, TimestampSecondArray,
};
use contextor::{BatchReceiver, Ending, Environment, Error, RunError, SetAside, defaults};

/// Readings of the key `a`, as pairs of a second and a value.
fn readings(rows: &[(i64, f64)]) -> RecordBatch {
    RecordBatch::try_from_iter([
        ("id", Arc::new(StringArray::from(vec!["a"; rows.len()])) as ArrayRef),
        ("time", Arc::new(TimestampSecondArray::from_iter_values(rows.iter().map(|row| row.0)))),
        ("value", Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.1)))),
    ])
    .unwrap()
}

/// One node between the source `in` and the sink `out`.
fn through(node: &str) -> String {
    format!(
        "sources:\n  in: {{ memory: in, key: id, time: time }}\nnodes:\n  node: {{ from: in, {node} }}\n\
         sinks:\n  out: {{ from: node, memory: out }}\n"
    )
}

fn cusum(threshold: u32) -> String {
    through(&format!(
        "use: cusum, with: {{ field: value, target: 50, tolerance: 1, threshold: {threshold} }}"
    ))
}

fn floats(batches: &[RecordBatch], column: &str) -> Vec<f64> {
    batches.iter().flat_map(|batch| batch[column].as_primitive::<Float64Type>().values().to_vec()).collect()
}

fn signals(batches: &[RecordBatch]) -> Vec<i64> {
    batches.iter().flat_map(|batch| batch["cusum"].as_primitive::<Int64Type>().values().to_vec()).collect()
}

/// Has the bounded source `in` and the sink `out`.
fn environment_with(batches: &[RecordBatch]) -> (Environment, BatchReceiver) {
    let mut environment = Environment::new().unwrap();
    environment.add_batches("in", &batches[0].schema(), batches.to_vec()).unwrap();
    let output = environment.add_sink("out");
    (environment, output)
}

#[tokio::test]
async fn bounded_batches_are_sorted_and_pass_through_cusum() {
    let batches = [readings(&[(3, 55.0), (4, 56.0)]), readings(&[]), readings(&[(1, 50.0), (2, 54.0)])];
    let (mut environment, output) = environment_with(&batches);
    let topology = environment.load_yaml(&cusum(8)).unwrap();
    let job = environment.start(&topology).await.unwrap();

    let output = output.collect().await;
    assert_eq!(floats(&output, "value"), [50.0, 54.0, 55.0, 56.0]);
    assert_eq!(signals(&output), [0, 0, 0, 1]);
    let summary = job.finish().await.unwrap();
    assert_eq!((summary.ending, summary.meters["node"].rows_in()), (Ending::InputEnded, 4));
}

#[tokio::test]
async fn more_rows_than_the_queues_hold_all_arrive_in_order() {
    let rows: Vec<(i64, f64)> = (0..300_000).map(|second| (second, second as f64)).collect();
    let (mut environment, output) = environment_with(&[readings(&rows)]);
    let topology = environment.load_yaml(&through("use: pass")).unwrap();
    let job = environment.start(&topology).await.unwrap();

    assert!(floats(&output.collect().await, "value").into_iter().eq(rows.iter().map(|row| row.1)));
    job.finish().await.unwrap();
}

#[tokio::test]
async fn a_swap_keeps_the_state_and_a_refused_one_changes_nothing() {
    let mut environment = Environment::new().unwrap();
    let input = environment.add_stream("in", &readings(&[]).schema()).unwrap();
    let mut output = environment.add_sink("out");
    let topology = environment.load_yaml(&cusum(100)).unwrap();
    let job = environment.start(&topology).await.unwrap();
    input.send(readings(&[(1, 57.0)])).await.unwrap();
    assert_eq!(signals(&[output.recv().await.unwrap()]), [0]);

    let unfit = environment.load_yaml(&through("use: delta, with: { field: value }")).unwrap();
    let Err(Error::SwapRefused(refusal)) = job.swap(&unfit).await else { panic!() };
    assert!(matches!(*refusal.cause, RunError::Incompatible(_)));
    let renamed =
        environment.load_yaml(&cusum(8).replace("  in:", "  new:").replace("from: in", "from: new")).unwrap();
    assert!(matches!(job.swap(&renamed).await, Err(Error::Taken(name)) if name == "in"));
    job.swap(&environment.load_yaml(&cusum(8)).unwrap()).await.unwrap();
    // Alone, this reading would not reach the new threshold.
    input.send(readings(&[(2, 57.0)])).await.unwrap();
    drop(input);

    assert_eq!(signals(&output.collect().await), [1]);
    assert!(matches!(job.swap(&topology).await, Err(Error::Ended)));
    assert_eq!(job.finish().await.unwrap().ending, Ending::InputEnded);
}

#[tokio::test]
async fn a_stop_delivers_what_was_sent_and_refuses_more() {
    let mut environment = Environment::new().unwrap();
    let input = environment.add_stream("in", &readings(&[]).schema()).unwrap();
    let output = environment.add_sink("out");
    let topology = environment.load_yaml(&through("use: pass")).unwrap();
    let job = environment.start(&topology).await.unwrap();
    for second in 0..10 {
        input.send(readings(&[(second, 1.0)])).await.unwrap();
    }
    job.stop();

    assert_eq!(floats(&output.collect().await, "value").len(), 10);
    assert_eq!(job.finish().await.unwrap().ending, Ending::Stopped);
    assert!(matches!(input.send(readings(&[(10, 1.0)])).await, Err(Error::Ended)));
}

#[tokio::test]
async fn a_job_with_state_resumes_where_the_last_one_stopped() {
    let state = tempfile::tempdir().unwrap();
    let (mut environment, _) = environment_with(&[readings(&[(1, 54.0), (2, 55.0), (3, 56.0)])]);
    let mut outputs = Vec::new();
    for stop_after in [Some(2), None] {
        let output = environment.add_sink("out");
        environment.options.stop_after = stop_after;
        let topology = environment.load_yaml(&cusum(8)).unwrap();
        let job = environment.start_with_state(&topology, state.path()).await.unwrap();
        outputs.push(signals(&output.collect().await));
        job.finish().await.unwrap();
    }
    assert_eq!(outputs, [vec![0, 0], vec![1]]);
}

#[tokio::test]
async fn narrow_columns_are_widened_and_a_row_without_a_time_is_counted() {
    let batch = RecordBatch::try_from_iter([
        ("id", Arc::new(Int8Array::from(vec![1, 1])) as ArrayRef),
        ("time", Arc::new(TimestampSecondArray::from(vec![Some(1), None]).with_timezone("+02:00"))),
        ("value", Arc::new(Float32Array::from(vec![21.3, 0.0]))),
    ]);
    let (mut environment, output) = environment_with(&[batch.unwrap()]);
    let topology = environment.load_yaml(&through("use: pass")).unwrap();
    let job = environment.start(&topology).await.unwrap();

    assert_eq!(floats(&output.collect().await, "value"), [21.3]);
    assert_eq!(job.finish().await.unwrap().meters["in"].count_of(SetAside::Rejected), 1);
}

#[tokio::test]
async fn a_job_stops_when_nobody_reads_its_sinks() {
    let mut environment = Environment::new().unwrap();
    drop(environment.add_sink("out"));
    let yaml = "sources: { in: { simulate: { sensors: 1 } } }\nsinks: { out: { from: in, memory: out } }";
    let topology = environment.load_yaml(yaml).unwrap();
    let job = environment.start(&topology).await.unwrap();
    assert_eq!(job.finish().await.unwrap().ending, Ending::PipesClosed);
}

#[test]
fn a_wrong_topology_is_an_error_with_its_line_and_its_cure() {
    let (mut environment, _) = environment_with(&[readings(&[])]);
    let Err(error) = environment.load_yaml(&cusum(8).replace("memory: out", "memory: oot")) else { panic!() };
    assert!(matches!(&error, Error::Topology(diagnostics) if diagnostics.len() == 1));
    assert_eq!(
        error.to_string(),
        "topology.yaml:6: error: the program has added no sink `oot`\n  help: Did you mean `out`?"
    );
}

#[test]
fn a_column_that_does_not_fit_is_named() {
    let add = |schema: &RecordBatch, batch: RecordBatch| {
        Environment::new().unwrap().add_batches("in", &schema.schema(), [batch]).unwrap_err().to_string()
    };
    let only = |name, column: ArrayRef| RecordBatch::try_from_iter([(name, column)]).unwrap();
    let lists = only("list", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1)])])));
    let numbers = only("id", Arc::new(Int8Array::from(vec![1])));

    assert!(add(&lists, lists.clone()).starts_with("column `list`: no field can hold the type List"));
    assert_eq!(add(&readings(&[]), lists), "column `id`: the batch lacks it");
    assert_eq!(add(&readings(&[]), numbers), "column `id`: it is Int8 in the batch, and text in the source");
    assert!(
        add(&readings(&[]), readings(&[(i64::MAX, 0.0)])).starts_with("column `time`: the value in row 0 is")
    );
}

#[test]
fn plugins_come_from_bytes_and_from_folders() {
    let (mut environment, _) = environment_with(&[readings(&[])]);
    assert!(matches!(environment.add_plugin(b"text"), Err(Error::Plugin(_))));
    assert!(matches!(environment.add_plugins("no/such/folder"), Err(Error::PluginFolder { .. })));

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("broken.wasm"), "text").unwrap();
    environment.add_plugins(folder.path()).unwrap();
    environment.add_plugin(defaults::BUILT_IN.iter().find(|it| it.name == "pass").unwrap().wasm).unwrap();
    let topology = environment.load_yaml(&through("use: pass")).unwrap();
    assert_eq!(topology.refused_plugins[0].0, folder.path().join("broken.wasm"));
    let plugins = environment.plugin_loader().search(&[]);
    assert_eq!(contextor::model::plugin::Catalog::versions(&plugins, "pass").len(), 2);
}

#[tokio::test]
async fn state_refuses_other_batches_until_the_source_is_reset() {
    let state = tempfile::tempdir().unwrap();
    let run = async |batches: &[RecordBatch], resets: &[&str]| {
        let (mut environment, output) = environment_with(batches);
        environment.resets = resets.iter().map(|it| it.to_string()).collect();
        let topology = environment.load_yaml(&through("use: pass")).unwrap();
        let started = environment.start_with_state(&topology, state.path()).await;
        let values = floats(&output.collect().await, "value");
        started?.finish().await.map(|_| values)
    };
    assert_eq!(run(&[readings(&[(1, 1.0), (2, 2.0)])], &[]).await.unwrap(), [1.0, 2.0]);
    assert!(run(&[readings(&[(1, 1.0)]), readings(&[(2, 2.0)])], &[]).await.unwrap().is_empty());

    let others = [readings(&[(3, 3.0), (4, 4.0)])];
    assert!(run(&others, &[]).await.unwrap_err().to_string().contains("not those that it was reading"));
    assert_eq!(run(&others, &["in"]).await.unwrap(), [3.0, 4.0]);
}

#[tokio::test]
async fn each_job_has_its_own_stream_and_sink_whatever_their_names() {
    let mut environment = Environment::new().unwrap();
    let mut jobs = Vec::new();
    for _ in 0..2 {
        let input = environment.add_stream("in", &readings(&[]).schema()).unwrap();
        let output = environment.add_sink("out");
        let topology = environment.load_yaml(&through("use: pass")).unwrap();
        jobs.push((environment.start(&topology).await.unwrap(), input, output));
        assert!(matches!(environment.start(&topology).await, Err(Error::Taken(_))));
    }
    for (value, (job, input, output)) in [1.0, 2.0].into_iter().zip(jobs) {
        input.send(readings(&[(1, value)])).await.unwrap();
        drop(input);
        job.wait().await;
        assert_eq!(floats(&output.collect().await, "value"), [value]);
        job.finish().await.unwrap();
    }
}

#[tokio::test]
async fn a_second_job_on_a_stream_appends_to_the_first_ones_file() {
    let (mut environment, folder) = (Environment::new().unwrap(), tempfile::tempdir().unwrap());
    let file = folder.path().join("out.csv");
    for value in [1.5, 2.5] {
        let input = environment.add_stream("in", &readings(&[]).schema()).unwrap();
        let yaml =
            format!("sources: {{ in: {{ memory: in }} }}\nsinks: {{ out: {{ from: in, file: {file:?} }} }}");
        let topology = environment.load_yaml(&yaml).unwrap();
        let job = environment.start(&topology).await.unwrap();
        input.send(readings(&[(1, value)])).await.unwrap();
        drop(input);
        job.finish().await.unwrap();
    }
    let expected = "id,time,value\na,1970-01-01T00:00:01Z,1.5\na,1970-01-01T00:00:01Z,2.5\n";
    assert_eq!(std::fs::read_to_string(file).unwrap(), expected);
}

#[test]
fn loading_again_looks_at_a_file_again() {
    let (mut environment, folder) = (Environment::new().unwrap(), tempfile::tempdir().unwrap());
    let (file, _output) = (folder.path().join("in.csv"), environment.add_sink("out"));
    let yaml =
        format!("sources: {{ in: {{ file: {file:?} }} }}\nsinks: {{ out: {{ from: in, memory: out }} }}");
    let topologies = ["a,b\n1,2\n", "a,b,c\n1,2,3\n"].map(|text| {
        std::fs::write(&file, text).unwrap();
        environment.load_yaml(&yaml).unwrap()
    });
    assert_eq!(topologies.each_ref().map(|it| it.plan.sources().next().unwrap().1.fields().len()), [2, 3]);
}

#[tokio::test]
async fn no_error_shows_a_secret() {
    let (mut environment, _) = environment_with(&[readings(&[])]);
    let wrong =
        environment.load_yaml("sources: { in: { mqtt: { password: hunter2secret }, oops: 1 } }").unwrap_err();
    let Error::Topology(diagnostics) = &wrong else { panic!() };
    assert!(!format!("{wrong:?} {diagnostics:?}").contains("hunter2secret"));

    // Cargo sets this variable for tests, and every value from the environment counts as a secret.
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("taken/${env.CARGO_PKG_LICENSE}.csv");
    let yaml =
        format!("sources: {{ in: {{ memory: in }} }}\nsinks: {{ out: {{ from: in, file: {file:?} }} }}");
    let topology = environment.load_yaml(&yaml).unwrap();
    std::fs::write(folder.path().join("taken"), "a file where the sink needs a folder").unwrap();
    let Err(Error::Run(failure)) = environment.start(&topology).await else { panic!() };
    assert!(failure.cause.to_string().contains(env!("CARGO_PKG_LICENSE")));
    assert!(!format!("{failure} {failure:?}").contains(env!("CARGO_PKG_LICENSE")));
}

#[tokio::test]
async fn an_option_of_zero_is_refused() {
    let (mut environment, _) = environment_with(&[readings(&[])]);
    environment.options.batch_rows = 0;
    let topology = environment.load_yaml(&through("use: pass")).unwrap();
    assert!(matches!(environment.start(&topology).await, Err(Error::ZeroOption("batch_rows"))));
}

#[tokio::test]
async fn dictionaries_and_string_views_are_text() {
    let batch = RecordBatch::try_from_iter([
        ("id", Arc::new(DictionaryArray::<Int8Type>::from_iter(["a", "b", "a"])) as ArrayRef),
        ("time", Arc::new(TimestampSecondArray::from(vec![1, 2, 3]))),
        ("note", Arc::new(StringViewArray::from(vec![Some("x"), None, Some("z")]))),
    ]);
    let (mut environment, output) = environment_with(&[batch.unwrap()]);
    let topology = environment.load_yaml(&through("use: pass")).unwrap();
    let _job = environment.start(&topology).await.unwrap();

    let output = output.collect().await;
    let texts = |column| output.iter().flat_map(|batch| batch[column].as_string::<i32>()).collect::<Vec<_>>();
    assert_eq!(texts("id"), [Some("a"), Some("b"), Some("a")]);
    assert_eq!(texts("note"), [Some("x"), None, Some("z")]);
}
