use contextor_sdk::*;

/// Reports a door that stays open, even if it sends nothing more.
#[params]
struct LeftOpen {
    /// True while the door is open.
    field: Field<bool>,
    /// How long it may stay so.
    #[param(default = "5m")]
    after: Duration,
    #[param(skip)]
    since: Added<Time>,
}

impl RowPlugin for LeftOpen {
    /// When the door was opened.
    type State = Option<Time>;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if self.after <= Duration::ZERO {
            bail!("after" => "`after` must be longer than zero");
        }
        setup.use_timers();
        self.since = setup.add("open_since");
        Ok(())
    }

    fn row(&self, opened: &mut Option<Time>, row: Row, out: &mut Out) -> Result<()> {
        match row.get(&self.field) {
            Some(true) if opened.is_none() => {
                *opened = Some(row.time());
                out.set_timer(out.now() + self.after);
            }
            Some(false) => {
                *opened = None;
                out.clear_timer();
            }
            _ => {}
        }
        Ok(())
    }

    fn timer(&self, opened: &mut Option<Time>, out: &mut Out) {
        out.set(&self.since, *opened);
    }
}

export!(LeftOpen);
