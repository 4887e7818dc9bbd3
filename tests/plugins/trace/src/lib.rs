use std::ops::Range;

use contextor_sdk::*;

/// Says exactly which rows each window held.
#[params]
struct Trace {
    field: Field<i64>,
    /// By partial results, whose rows come out sorted. Else they come out as the host gave them.
    mergeable: bool,
    /// A number to panic on.
    breaks_on: Option<i64>,
    #[param(default = "held")]
    held: Added<String>,
}

impl MergeablePlugin for Trace {
    type State = ();
    type Partial = Vec<i64>;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if !self.mergeable {
            setup.not_mergeable();
        }
        Ok(())
    }

    fn add(&self, held: &mut Vec<i64>, row: Row, _: &mut Random) -> Result<()> {
        held.push(row.get(&self.field).ok_or_else(|| Error::new("a row has no number"))?);
        assert_ne!(held.last(), self.breaks_on.as_ref());
        Ok(())
    }

    fn merge(&self, held: &mut Vec<i64>, later: &Vec<i64>) {
        held.extend(later);
    }

    fn finish(&self, _: &mut (), mut held: Vec<i64>, _: Range<Time>, out: &mut Out) -> Result<()> {
        if self.mergeable {
            held.sort_unstable();
        }
        out.set(&self.held, json!(held).to_string().as_str());
        Ok(())
    }
}

export!(Trace);
