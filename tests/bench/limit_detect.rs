//! The fastest `detect` that we know of on two cores: one fixed schema, no sandbox, no engine and no recovery.
//!
//! limit_detect INPUT OUTPUT, compiled with `-C target-cpu=native`.
//!
//! Two threads each parse every other block of the file into columns. The detectors' state passes back and forth
//! between them, so that it sees the blocks in order.

use std::fs::File;
use std::io::{Result, Write};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, Sender, channel};

/// Small enough to stay in a core's cache. A block has the lines that follow a line end within it.
const BLOCK: usize = 1 << 18;
const LONGEST_LINE: usize = 128;
/// Separators are searched for in this many bytes at once.
const LANE: usize = 64;
const SENSOR_BITS: u32 = 13;

/// A sensor's name, padded with zeros.
type Name = [u8; 16];

#[derive(Default)]
struct Columns {
    names: Vec<Name>,
    values: Vec<f64>,
    times: Vec<u64>,
}

/// Has a bit for each comma and line end. The compiler makes vector comparisons of it.
fn separator_bits(lane: &[u8; LANE]) -> u64 {
    let flags = lane.map(|byte| u8::from((byte == b',') | (byte == b'\n')));
    let packed = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | packed(eight))
}

fn find_separators(text: &[u8], separators: &mut Vec<u32>) {
    separators.clear();
    for (lane, first) in text.as_chunks().0.iter().zip((0..).step_by(LANE)) {
        let mut bits = separator_bits(lane);
        separators.extend((0..bits.count_ones()).map(|_| {
            let at = first + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
            at
        }));
    }
}

/// Reads one to eight digits as one word.
fn number(text: &[u8], first: usize, length: usize) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let bytes = u64::from_le_bytes(*text[first..].first_chunk().expect("the block is padded"));
    let digits = (bytes ^ (ONES * u64::from(b'0'))) << (64 - 8 * length);
    assert_eq!((digits | digits.wrapping_add(ONES * (128 - 10))) & (ONES * 128), 0, "not a number");
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

impl Columns {
    fn parse(&mut self, text: &[u8], separators: &[u32]) {
        self.names.clear();
        self.values.clear();
        self.times.clear();
        let Some(first) = separators.iter().position(|at| text[*at as usize] == b'\n') else { return };
        let mut line = separators[first] as usize + 1;
        for ends in separators[first + 1..].as_chunks::<3>().0 {
            if line > BLOCK {
                return;
            }
            let [value, time, next_line] = ends.map(|end| end as usize + 1);

            let name = u128::from_le_bytes(*text[line..].first_chunk().expect("the block is padded"));
            self.names.push((name & !(u128::MAX << (8 * (value - 1 - line)))).to_le_bytes());

            let whole = text[value..time].iter().position(|byte| *byte == b'.').expect("a decimal point");
            let decimals = time - value - whole - 2;
            let unit = [1, 10, 100, 1_000, 10_000][decimals];
            let units = number(text, value, whole) * unit + number(text, value + whole + 1, decimals);
            self.values.push(units.cast_signed() as f64 / unit.cast_signed() as f64);

            let leading = next_line - 1 - time - 8;
            self.times.push(number(text, time, leading) * 100_000_000 + number(text, time + leading, 8));
            line = next_line;
        }
    }
}

#[derive(Clone, Default)]
struct Sensor {
    name: Name,
    above: f64,
    below: f64,
    count: f64,
    mean: f64,
    squares: f64,
}

impl Sensor {
    /// Returns the signals of CUSUM and of Shewhart's chart.
    fn update(&mut self, value: f64) -> (i8, i8) {
        self.above = (value - 51.0 + self.above).max(0.0);
        self.below = (value - 49.0 + self.below).min(0.0);
        let cusum = i8::from(self.above > 8.0) - i8::from(self.below < -8.0);
        if cusum != 0 {
            (self.above, self.below) = (0.0, 0.0);
        }
        let deviation = value - self.mean;
        self.count += 1.0;
        self.mean += deviation / self.count;
        self.squares += deviation * (value - self.mean);
        let limit = 3.0 * (self.squares / self.count).sqrt();
        (cusum, i8::from(value > self.mean + limit) - i8::from(value < self.mean - limit))
    }
}

struct Detectors {
    /// A hash table with linear probing, which the benchmark's sensors leave mostly empty.
    sensors: Box<[Sensor; 1 << SENSOR_BITS]>,
    signals: Vec<u8>,
}

impl Detectors {
    fn sensor(&mut self, name: Name) -> &mut Sensor {
        let bits = u128::from_le_bytes(name);
        let hash = ((bits >> 64) as u64 ^ bits as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut index = (hash >> (64 - SENSOR_BITS)) as usize;
        while self.sensors[index].name != name {
            if self.sensors[index].name == Name::default() {
                self.sensors[index].name = name;
            } else {
                index = (index + 1) % self.sensors.len();
            }
        }
        &mut self.sensors[index]
    }

    fn process(&mut self, Columns { names, values, times }: &Columns) -> Result<()> {
        for ((name, value), time) in names.iter().zip(values).zip(times) {
            let (cusum, shewhart) = self.sensor(*name).update(*value);
            if (cusum, shewhart) != (0, 0) {
                let length = name.iter().position(|byte| *byte == 0).unwrap_or(name.len());
                self.signals.extend_from_slice(&name[..length]);
                writeln!(self.signals, ",{value},{time},{cusum},{shewhart}")?;
            }
        }
        Ok(())
    }
}

/// Works on every other block from `first`. The thread that comes to the file's end writes the output.
fn work(paths: &[String], first: usize, own: Receiver<Detectors>, other: Sender<Detectors>) -> Result<()> {
    let input = File::open(&paths[0])?;
    let mut text = vec![0; BLOCK + LONGEST_LINE + LANE];
    let (mut separators, mut columns) = (Vec::new(), Columns::default());
    for block in (first..).step_by(2) {
        let length = input.read_at(&mut text[..BLOCK + LONGEST_LINE], (block * BLOCK) as u64)?;
        text[length..].fill(0);
        find_separators(&text, &mut separators);
        columns.parse(&text, &separators);
        let Ok(mut detectors) = own.recv() else { break };
        detectors.process(&columns)?;
        if length <= BLOCK {
            return std::fs::write(&paths[1], detectors.signals);
        }
        _ = other.send(detectors);
    }
    Ok(())
}

fn main() -> Result<()> {
    let paths: Vec<String> = std::env::args().skip(1).collect();
    let ((to_even, even), (to_odd, odd)) = (channel(), channel());
    _ = to_even.send(Detectors {
        sensors: Box::new(std::array::from_fn(|_| Sensor::default())),
        signals: b"id,value,timestamp,cusum,shewhart\n".to_vec(),
    });
    std::thread::scope(|scope| {
        let second = scope.spawn(|| work(&paths, 1, odd, to_even));
        work(&paths, 0, even, to_odd).and(second.join().expect("the input has the benchmark's schema"))
    })
}
