use contextor_sdk::*;

/// One row for each band, with the number of its readings.
#[params]
struct Unframe {
    #[param(default = "band")]
    band: Added<String>,
    #[param(default = "readings")]
    readings: Added<i64>,
    #[param(skip)]
    names: Vec<String>,
}

impl WindowPlugin for Unframe {
    type State = ();

    const INPUT_FAMILY: &str = "bands";
    const ROLE: Role = Role::Formatter;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        self.names = setup.inputs().iter().map(|input| input.name.clone()).collect();
        Ok(())
    }

    fn window(&self, _: &mut (), window: Window, out: &mut Out) -> Result<()> {
        for (band, name) in self.names.iter().enumerate() {
            out.set(&self.band, name.as_str());
            out.set(&self.readings, window.rows_of(band).len() as i64);
            out.emit();
        }
        Ok(())
    }
}

export!(Unframe);
