use std::cell::Cell;
use std::hint::black_box;

use contextor_sdk::*;

/// Counts each key's rows, rightly or with a flaw. Tests make other plugins of it by replacing its version, or
/// the word `describes:well`, in the built file.
#[params]
struct Fickle {
    #[param(default = flaw_by_default())]
    flaw: Flaw,
    #[param(default = "seen")]
    seen: Added<i64>,
    #[param(skip)]
    batch: i64,
    #[param(skip)]
    unsaved: Cell<i64>,
}

#[params]
enum Flaw {
    None,
    CountsTheBatch,
    KeepsStateAside,
    Panics,
    RefusesAll,
}

/// `describe` calls this.
fn flaw_by_default() -> &'static str {
    match black_box("describes:well").split_once(':') {
        Some((_, "hang")) => while black_box(true) {},
        Some((_, "trap")) => panic!("no comment"),
        _ => {}
    }
    "none"
}

impl RowPlugin for Fickle {
    type State = i64;

    fn look_ahead(&mut self, rows: Rows) {
        self.batch = rows.len() as i64;
    }

    fn row(&self, seen: &mut i64, _: Row, out: &mut Out) -> Result<()> {
        *seen += 1;
        self.unsaved.set(self.unsaved.get() + 1);
        let count = match self.flaw {
            Flaw::CountsTheBatch => self.batch,
            Flaw::KeepsStateAside => self.unsaved.get(),
            Flaw::Panics if *seen == 2 => panic!("twice is too often"),
            Flaw::RefusesAll => bail!("not this one"),
            Flaw::None | Flaw::Panics => *seen,
        };
        out.set(&self.seen, count);
        Ok(())
    }
}

export!(Fickle);
