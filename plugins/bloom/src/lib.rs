mod filter;
#[cfg(test)]
mod tests;

use contextor_sdk::*;
use plugin_sampling::stable_hash;

use crate::filter::{Filter, Shape};

/// Passes the rows whose value is on a list, or is new, in far less memory than the values would take.
///
/// With `mode: members`, every listed value passes, and so does the share `error_rate` of the others.
///
/// With `mode: first-seen`, a value passes the first time that its key sees it, but for the share `error_rate`
/// that is taken for a repeat. Memory is bounded: a value is forgotten once between `capacity` and twice as many
/// others have come since it was last seen.
///
/// The other rows, and those with a null, go to the output `.rest`.
///
/// # Example
///
/// ```yaml
/// use: bloom
/// with: { field: message, mode: first-seen, capacity: 1000 }
/// ```
#[params]
struct Bloom {
    /// The field to test.
    field: Field<Any>,
    /// What passes.
    #[param(default = "members")]
    mode: Mode,
    /// With `members`: the list.
    values: Option<Vec<String>>,
    /// With `members`: a file that lists one value on each line.
    file: Option<File>,
    /// With `first-seen`: how many different values each key must remember.
    #[param(min = 1, max = 1000000000)]
    capacity: Option<usize>,
    /// How often an unknown value may be taken for a known one. At 0.01, a filter takes ten bits a value.
    #[param(default = 0.01, min = 1e-15, below = 1)]
    error_rate: f64,
    /// Another seed errs on other values.
    #[param(default = 0)]
    seed: u64,

    #[param(skip)]
    shape: Shape,
    #[param(skip)]
    members: Filter,
    #[param(skip)]
    rest: Output,
}

#[params]
enum Mode {
    Members,
    FirstSeen,
}

/// When the newer filter is full it becomes the older, so that neither ever fills beyond its error rate.
#[state]
struct Sightings {
    newer: Filter,
    older: Filter,
    in_newer: usize,
}

const MOST_BYTES: u64 = 32 << 20;

impl Bloom {
    fn hash_of(&self, written: &str, parameter: &str) -> Result<u64> {
        match Value::parse(written, self.field.kind()) {
            Some(value) => Ok(stable_hash(&value, self.seed)),
            None => {
                bail!(parameter => "`{written}` cannot match `{}`, which is {}", self.field.name(), self.field.kind())
            }
        }
    }

    fn listed_hashes(&self) -> Result<Vec<u64>> {
        let mut hashes = Vec::new();
        for value in self.values.iter().flatten() {
            hashes.push(self.hash_of(value, "values")?);
        }
        if let Some(file) = &self.file {
            let text = file.read_text().map_err(|error| error.about("file"))?;
            for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
                hashes.push(self.hash_of(line, "file")?);
            }
        }
        Ok(hashes)
    }

    fn set_shape(&mut self, capacity: usize, error_rate: f64, parameter: &str) -> Result<()> {
        self.shape = Shape::new(capacity, error_rate);
        if self.shape.bytes() > MOST_BYTES {
            bail!(parameter => "a filter would take {} MB, over the limit of 32; allow a higher `error_rate`, or fewer values", self.shape.bytes() >> 20);
        }
        Ok(())
    }

    fn is_new(&self, hash: u64, capacity: usize, seen: &mut Sightings) -> bool {
        if seen.newer.may_hold(hash, self.shape) {
            return false;
        }
        let is_new = !seen.older.may_hold(hash, self.shape);
        if seen.in_newer >= capacity {
            *seen = Sightings { older: std::mem::take(&mut seen.newer), ..Sightings::default() };
        }
        seen.newer.insert(hash, self.shape);
        seen.in_newer += 1;
        is_new
    }
}

impl RowPlugin for Bloom {
    type State = Sightings;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        self.rest = setup.output("rest");
        let has_list = self.values.is_some() || self.file.is_some();
        match (&self.mode, self.capacity) {
            (Mode::Members, Some(_)) => bail!("capacity" => "`capacity` is for `mode: first-seen`"),
            (Mode::Members, None) if !has_list => {
                bail!("it needs `values` or a `file`, or `mode: first-seen`")
            }
            (Mode::Members, None) => {
                let hashes = self.listed_hashes()?;
                self.set_shape(hashes.len(), self.error_rate, "error_rate")?;
                hashes.into_iter().for_each(|hash| self.members.insert(hash, self.shape));
            }
            (Mode::FirstSeen, _) if has_list => bail!("mode" => "`first-seen` takes no `values` or `file`"),
            (Mode::FirstSeen, None) => bail!("mode" => "`first-seen` needs a `capacity`"),
            (Mode::FirstSeen, Some(capacity)) => {
                // A value is tested against two filters.
                self.set_shape(capacity, self.error_rate / 2.0, "capacity")?;
                setup.state_depends_on((self.shape, self.seed));
            }
        }
        Ok(())
    }

    fn row(&self, seen: &mut Sightings, row: Row, out: &mut Out) -> Result<()> {
        let hash = row.get(&self.field).map(|value| stable_hash(&value, self.seed));
        let passes = hash.is_some_and(|hash| match self.capacity {
            Some(capacity) => self.is_new(hash, capacity, seen),
            None => self.members.may_hold(hash, self.shape),
        });
        if !passes {
            out.emit_to(self.rest);
        }
        Ok(())
    }
}

export!(Bloom);
