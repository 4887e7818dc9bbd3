use contextor_sdk::*;

/// Sorts a window's readings into the low and the high ones: a family that the host has never heard of.
#[params]
struct Frames {
    field: Field<f64>,
    limit: f64,
    #[param(skip)]
    bands: [(Table, Added<f64>); 2],
}

impl WindowPlugin for Frames {
    type State = ();

    const OUTPUT_FAMILY: &str = "bands";

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        self.bands = ["low", "high"].map(|name| {
            let table = setup.table(name);
            (table, setup.add_to(table, "reading"))
        });
        Ok(())
    }

    fn window(&self, _: &mut (), window: Window, out: &mut Out) -> Result<()> {
        for row in window.rows() {
            if let Some(value) = row.get(&self.field) {
                let (table, reading) = &self.bands[usize::from(value > self.limit)];
                out.set(reading, value);
                out.push(*table, row.time());
            }
        }
        Ok(())
    }
}

export!(Frames);
