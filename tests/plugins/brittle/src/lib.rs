use contextor_sdk::*;

/// Sums each key's values, and reports the sum after a silence. It panics on the value 13, when it has already
/// changed its state, and in a timer that finds a negative sum.
#[params]
struct Brittle {
    field: Field<i64>,
    #[param(default = "5s")]
    after: Duration,
    #[param(default = "sum")]
    sum: Added<i64>,
}

impl RowPlugin for Brittle {
    type State = i64;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        setup.use_timers();
        Ok(())
    }

    fn prepare(&mut self) -> Result<()> {
        info("prepared");
        Ok(())
    }

    fn row(&self, sum: &mut i64, row: Row, out: &mut Out) -> Result<()> {
        let value = row.get(&self.field).unwrap_or_default();
        *sum += value;
        out.set_timer(out.now() + self.after);
        if value == 12 {
            info("twelve");
        }
        assert_ne!(value, 13);
        Ok(())
    }

    fn timer(&self, sum: &mut i64, out: &mut Out) {
        assert!(*sum >= 0, "the sum is negative");
        out.set(&self.sum, *sum);
    }
}

export!(Brittle);
