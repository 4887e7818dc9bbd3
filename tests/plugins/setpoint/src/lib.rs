use contextor_sdk::*;

/// Compares readings, from the first input, with the latest target from the second.
///
/// A reading that comes before any target goes to the output `.unset`.
#[params]
struct Setpoint {
    #[param(skip)]
    value: Field<f64>,
    #[param(skip)]
    target: Field<f64>,
    #[param(skip)]
    offset: Added<f64>,
    #[param(skip)]
    unset: Output,
    #[param(skip)]
    unset_value: Added<f64>,
}

impl RowPlugin for Setpoint {
    type State = Option<f64>;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if setup.inputs().len() != 2 {
            bail!("it needs two inputs: `from: [readings, targets]`");
        }
        setup.separate_inputs();
        self.value = setup.read_from(0, "value")?;
        self.target = setup.read_from(1, "target")?;
        self.offset = setup.add("offset");
        self.unset = setup.output("unset");
        self.unset_value = setup.add_to(self.unset, "value");
        Ok(())
    }

    fn row(&self, target: &mut Option<f64>, row: Row, out: &mut Out) -> Result<()> {
        // A field of the other input reads as null.
        if let Some(new) = row.get(&self.target) {
            info(format!("the target is now {new}"));
            *target = Some(new);
        }
        let Some(value) = row.get(&self.value) else { return Ok(()) };
        match target {
            Some(target) => out.set(&self.offset, value - *target),
            None => {
                out.set(&self.unset_value, value);
                out.emit_to(self.unset);
            }
        }
        Ok(())
    }
}

export!(Setpoint);
