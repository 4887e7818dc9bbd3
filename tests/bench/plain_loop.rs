//! The peer: each workload as one thread of ordinary Rust, with no engine.
//!
//! plain_loop detect INPUT OUTPUT, or plain_loop windows INPUT OUTPUT SIZE_MS SLIDE_MS

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [workload, input, output, lengths @ ..] = &arguments[..] else {
        return Err("too few arguments".into());
    };
    let mut output = BufWriter::new(File::create(output)?);
    match (workload.as_str(), lengths) {
        ("detect", []) => detect(input, &mut output)?,
        ("windows", [size, slide]) => windows(input, &mut output, size.parse()?, slide.parse()?)?,
        _ => return Err("unknown workload".into()),
    }
    Ok(output.flush()?)
}

/// Calls `each` with every reading's sensor, that sensor's state, the value and the time.
fn read<State: Default>(
    input: &str,
    mut each: impl FnMut(&str, &mut State, f64, i64) -> Outcome,
) -> Result<HashMap<String, State>, Box<dyn Error>> {
    let (mut input, mut line) = (BufReader::new(File::open(input)?), String::new());
    let mut sensors: HashMap<String, State> = HashMap::new();
    input.read_line(&mut line)?;
    loop {
        line.clear();
        if input.read_line(&mut line)? == 0 {
            return Ok(sensors);
        }
        let mut cells = line.trim_end().split(',');
        let (Some(id), Some(value), Some(time)) = (cells.next(), cells.next(), cells.next()) else {
            return Err("a short line".into());
        };
        let state = match sensors.get_mut(id) {
            Some(state) => state,
            None => sensors.entry(id.into()).or_default(),
        };
        each(id, state, value.parse()?, time.parse()?)?;
    }
}

#[derive(Default)]
struct Detectors {
    above: f64,
    below: f64,
    count: f64,
    mean: f64,
    squares: f64,
}

fn detect(input: &str, output: &mut impl Write) -> Outcome {
    writeln!(output, "id,value,timestamp,cusum,shewhart")?;
    read(input, |id, sensor: &mut Detectors, value, time| {
        sensor.above = (value - 51.0 + sensor.above).max(0.0);
        sensor.below = (value - 49.0 + sensor.below).min(0.0);
        let cusum = if sensor.above > 8.0 { 1 } else { -i8::from(sensor.below < -8.0) };
        if cusum != 0 {
            (sensor.above, sensor.below) = (0.0, 0.0);
        }
        let deviation = value - sensor.mean;
        sensor.count += 1.0;
        sensor.mean += deviation / sensor.count;
        sensor.squares += deviation * (value - sensor.mean);
        let limit = 3.0 * (sensor.squares / sensor.count).sqrt();
        let shewhart = i8::from(value > sensor.mean + limit) - i8::from(value < sensor.mean - limit);
        if cusum != 0 || shewhart != 0 {
            writeln!(output, "{id},{value},{time},{cusum},{shewhart}")?;
        }
        Ok(())
    })?;
    Ok(())
}

/// Count, sum and maximum for each slide's worth of time.
type Panes = BTreeMap<i64, (u64, f64, f64)>;

/// `size` is a multiple of `slide`.
fn windows(input: &str, output: &mut impl Write, size: i64, slide: i64) -> Outcome {
    let sensors = read(input, |_, panes: &mut Panes, value, time| {
        let (count, sum, max) = panes.entry(time / slide).or_insert((0, 0.0, value));
        (*count, *sum, *max) = (*count + 1, *sum + value, max.max(value));
        Ok(())
    })?;
    writeln!(output, "id,window_start,value_count,value_mean,value_max")?;
    for (id, panes) in sensors {
        let (Some((first, _)), Some((last, _))) = (panes.first_key_value(), panes.last_key_value()) else {
            continue;
        };
        for start in first - size / slide + 1..=*last {
            let inside = panes.range(start..start + size / slide).map(|(_, pane)| *pane);
            if let Some((count, sum, max)) = inside.reduce(|a, b| (a.0 + b.0, a.1 + b.1, a.2.max(b.2))) {
                writeln!(output, "{id},{},{count},{},{max}", start * slide, sum / count as f64)?;
            }
        }
    }
    Ok(())
}
