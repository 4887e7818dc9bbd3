use contextor_sdk::*;

/// The largest change from one reading to the next, in each window.
#[params]
struct LargestStep {
    /// The reading to follow.
    field: Field<f64>,
    /// The name of the added field.
    #[param(rename = "as", default = "step")]
    step: Added<f64>,
}

impl WindowPlugin for LargestStep {
    type State = ();

    fn window(&self, _: &mut (), window: Window, out: &mut Out) -> Result<()> {
        let values: Vec<f64> = window.rows().values(&self.field).collect();
        let steps = values.windows(2).map(|pair| (pair[1] - pair[0]).abs());
        out.set(&self.step, steps.reduce(f64::max));
        Ok(())
    }
}

export!(LargestStep);
