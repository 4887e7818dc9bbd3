#[cfg(test)]
mod tests;

use contextor_sdk::*;
use plugin_expression::Condition;

/// Raises an alarm when a condition holds, clears it when that is over, and emits only these changes.
///
/// A condition that is null changes nothing. A wait ends on time even if no further row comes: the change is
/// then told with the last row that met the condition, and the time at which the wait ended. The language of
/// conditions is described in docs/reference/expressions.md.
///
/// # Adds
///
/// - `alarm` (text): `raised` or `cleared`.
/// - `time` (time): of the change, if the input has no time field to hold it.
///
/// # Tuning
///
/// A reading that hovers at a limit raises and clears again and again. Leave room between `raise` and `clear`
/// to stop that. Use `for` to sit out what is brief and harmless, such as an open door, and `cooldown` to cap how
/// often somebody is called.
///
/// # Example
///
/// ```yaml
/// use: alarm
/// with: { raise: "temperature > 22", clear: "temperature < 21", for: 5s, cooldown: 1m }
/// ```
#[params(needs_order, migrates_fields)]
struct Alarm {
    /// The condition that raises the alarm.
    raise: Condition,
    /// The condition that clears it. Without it, that `raise` is false.
    clear: Option<Condition>,
    /// How long `raise` must hold without a break.
    #[param(rename = "for", default = "0s")]
    raise_for: Duration,
    /// How long `clear` must hold without a break.
    #[param(default = "0s")]
    clear_for: Duration,
    /// The least time from one raising to the next. An alarm that is due sooner waits, if it lasts.
    #[param(default = "0s")]
    cooldown: Duration,
    /// The name of the added field.
    #[param(rename = "as", default = "alarm")]
    alarm: Added<String>,

    #[param(skip)]
    fields: Vec<Field<Any>>,
    #[param(skip)]
    copies: Vec<Added<Any>>,
    #[param(skip)]
    time: Option<Added<Any>>,
}

/// Timers run on the stream's clock. A key's own event time can run faster, as in a replay.
#[state]
#[derive(Copy)]
struct Moment {
    clock: Time,
    event: Time,
}

impl Moment {
    /// How much of a wait that began at `start` is left.
    fn left_of(self, wait: Duration, start: Moment) -> Duration {
        (start.clock + wait - self.clock).min(start.event + wait - self.event)
    }
}

#[state]
struct Status {
    raised: bool,
    last_raised: Option<Moment>,
    wait: Option<Wait>,
}

/// The condition for a change holds, but has not held long enough.
#[state]
struct Wait {
    since: Moment,
    ends: Time,
    row: Vec<Option<Value<'static>>>,
}

impl Alarm {
    fn calls_for_change(&self, status: &Status, row: Row) -> Option<bool> {
        match &self.clear {
            Some(clear) if status.raised => clear.truth(row),
            _ => self.raise.truth(row).map(|holds| holds != status.raised),
        }
    }

    fn left_to_wait(&self, status: &Status, since: Moment, now: Moment) -> Duration {
        if status.raised {
            return now.left_of(self.clear_for, since);
        }
        let cooling = status.last_raised.map(|last| now.left_of(self.cooldown, last));
        now.left_of(self.raise_for, since).max(cooling.unwrap_or_default())
    }

    fn end_wait(&self, status: &mut Status, wait: Wait, out: &mut Out) {
        out.restore(&wait.row, &self.copies);
        self.change(status, Moment { clock: out.now(), event: wait.ends }, out);
    }

    /// The row's fields are set already.
    fn change(&self, status: &mut Status, now: Moment, out: &mut Out) {
        status.raised = !status.raised;
        if status.raised {
            status.last_raised = Some(now);
        }
        if let Some(time) = &self.time {
            out.set(time, Value::Time(now.event));
        }
        out.set(&self.alarm, if status.raised { "raised" } else { "cleared" });
        out.emit_at(now.event);
    }
}

impl RowPlugin for Alarm {
    type State = Status;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if [self.raise_for, self.clear_for, self.cooldown] == [Duration::ZERO; 3] {
            setup.stand_alone();
        } else {
            setup.use_timers();
        }
        setup.state_depends_on(setup.input().fields.iter().map(|field| field.kind).collect::<Vec<_>>());
        self.fields = setup.read_all(0);
        self.copies = setup.add_copies(Table::default(), &self.fields);
        let copy_of = |name: &str| self.copies.iter().find(|copy| copy.name() == name).cloned();
        self.time = match setup.input().time.as_deref() {
            Some(name) if setup.kind_of(name).is_ok_and(|kind| kind == Kind::Time) => copy_of(name),
            _ if copy_of("time").is_some() => None,
            _ => Some(setup.add_as(Table::default(), "time", Kind::Time)),
        };
        Ok(())
    }

    fn look_ahead(&mut self, rows: Rows) {
        self.raise.evaluate(rows.clone());
        if let Some(clear) = &mut self.clear {
            clear.evaluate(rows);
        }
    }

    fn row(&self, status: &mut Status, row: Row, out: &mut Out) -> Result<()> {
        // Where rows come faster than they were taken, the wait ends before its timer fires.
        if let Some(wait) = status.wait.take_if(|wait| wait.ends < row.time()) {
            out.clear_timer();
            self.end_wait(status, wait, out);
        }
        let Some(called_for) = self.calls_for_change(status, row) else { return Ok(()) };
        let wait = status.wait.take().inspect(|_| out.clear_timer());
        if !called_for {
            return Ok(());
        }
        let now = Moment { clock: out.now(), event: row.time() };
        let since = wait.map_or(now, |wait| wait.since);
        let left = self.left_to_wait(status, since, now);
        if left > Duration::ZERO {
            status.wait = Some(Wait { since, ends: now.event + left, row: row.hold(&self.fields) });
            out.set_timer(now.clock + left);
        } else {
            out.copy(row, &self.fields, &self.copies);
            self.change(status, now, out);
        }
        Ok(())
    }

    /// Only the row of a wait depends on the fields. One that it did not have is null.
    fn migrate(&self, old: Old) -> Result<Status> {
        let mut status: Status = old.read()?;
        if let Some(Wait { row, .. }) = &mut status.wait {
            let value = |field: &Field<Any>| {
                let held = old.fields().iter().position(|name| name == field.name())?;
                row.get(held)?.clone().filter(|value| value.kind() == field.kind())
            };
            *row = self.fields.iter().map(value).collect();
        }
        Ok(status)
    }

    fn timer(&self, status: &mut Status, out: &mut Out) {
        if let Some(wait) = status.wait.take() {
            self.end_wait(status, wait, out);
        }
    }
}

export!(Alarm);
