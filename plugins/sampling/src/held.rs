//! Whole rows, kept until their window ends.

use contextor_sdk::*;

#[state]
pub struct Held {
    time: Time,
    /// How many of the window's rows came before it.
    arrival: u64,
    values: Vec<Option<Value<'static>>>,
}

impl Held {
    /// A copy, for a sample that has seen so many rows before those of this one's.
    pub fn after(&self, earlier_rows: u64) -> Held {
        Held { arrival: self.arrival + earlier_rows, ..self.clone() }
    }

    /// Samples come out by time, and then by arrival.
    pub fn order(&self) -> (Time, u64) {
        (self.time, self.arrival)
    }
}

/// Takes rows from the input and gives them to the output.
#[derive(Default)]
pub struct Holder {
    fields: Vec<Field<Any>>,
    copies: Vec<Added<Any>>,
}

impl Holder {
    pub fn new(setup: &mut Setup) -> Holder {
        let fields = setup.read_all(0);
        setup.state_depends_on(fields.iter().map(Field::kind).collect::<Vec<_>>());
        Holder { copies: setup.add_copies(Table::default(), &fields), fields }
    }

    pub fn hold(&self, row: Row, arrival: u64) -> Held {
        Held { time: row.time(), arrival, values: row.hold(&self.fields) }
    }

    pub fn emit(&self, held: &Held, out: &mut Out) {
        out.restore(&held.values, &self.copies);
        out.emit_at(held.time);
    }
}
