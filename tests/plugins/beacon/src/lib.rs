use contextor_sdk::*;

/// Decodes a sensor beacon's five bytes.
///
/// They are a format number, hundredths of a degree (signed), and millivolts, all big-endian.
#[params]
struct Beacon {
    /// The field that holds the bytes.
    #[param(default = "payload")]
    field: Field<Vec<u8>>,
    #[param(skip)]
    celsius: Added<f64>,
    #[param(skip)]
    millivolts: Added<i64>,
}

impl RowPlugin for Beacon {
    type State = ();

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        self.celsius = setup.add("celsius");
        self.millivolts = setup.add("millivolts");
        Ok(())
    }

    fn row(&self, _: &mut (), row: Row, out: &mut Out) -> Result<()> {
        let payload = row.get(&self.field).unwrap_or_default();
        let &[format, t0, t1, v0, v1] = payload else {
            bail!("expected 5 bytes, not {}", payload.len());
        };
        if format != 1 {
            bail!("format {format} is unknown");
        }
        out.set(&self.celsius, f64::from(i16::from_be_bytes([t0, t1])) / 100.0);
        out.set(&self.millivolts, i64::from(u16::from_be_bytes([v0, v1])));
        Ok(())
    }
}

export!(Beacon);
