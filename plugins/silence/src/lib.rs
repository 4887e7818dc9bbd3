use contextor_sdk::*;

/// Raises an alarm when a key has sent nothing for a while, and clears it when the key is back.
///
/// A live stream's silence is measured by when rows arrive. A file's is measured by the latest event time of
/// any key. A key that has never sent a row is not missed.
///
/// # Adds
///
/// The output has the key's fields, and:
///
/// - The time of the change (time), named like the input's time field, or else `time`.
/// - `alarm` (text): `raised` or `cleared`.
/// - `last_seen` (time): of the last row before the silence.
///
/// # Tuning
///
/// Allow two or three times the device's interval, so that one lost message raises nothing.
///
/// # Example
///
/// ```yaml
/// use: silence
/// with: { after: 5m }
/// ```
#[params(needs_every_row)]
struct Silence {
    /// How long a key may be silent.
    after: Duration,
    /// The name of the added field.
    #[param(rename = "as", default = "alarm")]
    alarm: Added<String>,

    #[param(skip)]
    time: Added<Time>,
    #[param(skip)]
    last_seen: Added<Time>,
}

#[state]
struct Watch {
    last_seen: Time,
    raised: bool,
}

impl Silence {
    fn announce(&self, change: &str, time: Time, watch: &Watch, out: &mut Out) {
        out.set(&self.time, time);
        out.set(&self.alarm, change);
        out.set(&self.last_seen, watch.last_seen);
        out.emit_at(time);
    }
}

impl RowPlugin for Silence {
    type State = Watch;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if self.after <= Duration::ZERO {
            bail!("after" => "`after` must be longer than zero");
        }
        // Only the key and the time matter, so the inputs need not have the same fields.
        setup.separate_inputs();
        setup.use_timers();
        self.time = setup.add_time();
        self.last_seen = setup.add("last_seen");
        Ok(())
    }

    fn row(&self, watch: &mut Watch, row: Row, out: &mut Out) -> Result<()> {
        if watch.raised {
            self.announce("cleared", row.time(), watch, out);
        }
        *watch = Watch { last_seen: row.time(), raised: false };
        out.set_timer(out.now() + self.after);
        Ok(())
    }

    fn timer(&self, watch: &mut Watch, out: &mut Out) {
        watch.raised = true;
        self.announce("raised", out.now(), watch, out);
    }
}

export!(Silence);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raises_once_for_each_silence() {
        let rows = json!([{ "time": 0 }, { "time": 10 }, { "time": 100 }]);
        assert_eq!(
            json!(Silence::trial(json!({ "after": "10s" })).rows_until(rows, 500.0).rows),
            json!([
                { "time": 20, "alarm": "raised", "last_seen": 10 },
                { "time": 100, "alarm": "cleared", "last_seen": 10 },
                { "time": 110, "alarm": "raised", "last_seen": 100 },
            ])
        );
    }
}
