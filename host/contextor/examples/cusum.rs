use std::sync::Arc;

use contextor::Environment;
use contextor::arrow_array::cast::AsArray;
use contextor::arrow_array::types::Float64Type;
use contextor::arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampSecondArray};

const TOPOLOGY: &str = r#"
sources:
  readings: { memory: readings, key: id, time: time }
nodes:
  drift: { from: readings, use: cusum, with: { field: value, target: 50, tolerance: 1, threshold: 8 } }
  drifting: { from: drift, use: filter, with: { where: "cusum <> 0" } }
sinks:
  alarms: { from: drifting, memory: alarms }
"#;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let readings = RecordBatch::try_from_iter([
        ("id", Arc::new(StringArray::from(vec!["boiler"; 6])) as ArrayRef),
        ("time", Arc::new(TimestampSecondArray::from_iter_values(0..6))),
        ("value", Arc::new(Float64Array::from(vec![50.0, 49.0, 54.0, 55.0, 56.0, 50.0]))),
    ])?;

    let mut environment = Environment::new()?;
    environment.add_batches("readings", &readings.schema(), [readings])?;
    let mut alarms = environment.add_sink("alarms");
    let topology = environment.load_yaml(TOPOLOGY)?;
    let job = environment.start(&topology).await?;

    while let Some(batch) = alarms.recv().await {
        for value in batch["value"].as_primitive::<Float64Type>().values() {
            println!("the boiler has drifted, at {value} degrees");
        }
    }
    job.finish().await?;
    Ok(())
}
