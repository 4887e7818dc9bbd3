use std::cell::Cell;

use contextor_sdk::*;

/// Counts the rows that its instance has seen. It claims to have no state, and so shows which rows share a task.
#[params]
struct InstanceCount {
    #[param(default = "seen")]
    seen: Added<i64>,
    #[param(skip)]
    count: Cell<i64>,
}

impl RowPlugin for InstanceCount {
    type State = ();

    fn row(&self, _: &mut (), _: Row, out: &mut Out) -> Result<()> {
        self.count.set(self.count.get() + 1);
        out.set(&self.seen, self.count.get());
        Ok(())
    }
}

export!(InstanceCount);
