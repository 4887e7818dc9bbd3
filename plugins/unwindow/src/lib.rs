use contextor_sdk::*;

/// Turns a window back into its rows, each with its own time and the window's bounds.
///
/// This formatter is inserted wherever a stream of windows feeds something that needs rows. A row that is in
/// several sliding windows comes out once for each.
///
/// # Example
///
/// ```yaml
/// window: { gap: 5m }
/// use: unwindow
/// ```
#[params(keeps_times)]
struct Unwindow {
    #[param(skip)]
    fields: Vec<Field<Any>>,
    #[param(skip)]
    copies: Vec<Added<Any>>,
}

impl WindowPlugin for Unwindow {
    type State = ();

    const ROLE: Role = Role::DefaultFormatter;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        self.fields = setup.read_all(0);
        self.copies = setup.add_copies(Table::default(), &self.fields);
        Ok(())
    }

    fn window(&self, _: &mut (), window: Window, out: &mut Out) -> Result<()> {
        out.copy_rows(Table::default(), window.rows(), &self.fields, &self.copies);
        Ok(())
    }
}

export!(Unwindow);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_every_row_back() {
        let rows = json!([{ "x": 1, "y": "a" }, { "x": null, "y": null }]);
        assert_eq!(json!(Unwindow::trial(json!({})).window(rows.clone()).rows), rows);
    }
}
