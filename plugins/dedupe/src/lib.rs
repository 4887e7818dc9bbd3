use contextor_sdk::*;

/// Drops a row that repeats the key's previous one.
///
/// Here null equals null. The repeats go to the output `.rest`. To drop a value that was seen at any earlier
/// time, use `bloom` with `mode: first-seen`.
///
/// # Example
///
/// ```yaml
/// use: dedupe
/// with: { fields: [status] }
/// ```
#[params]
struct Dedupe {
    /// The fields to compare. Without it, all of them.
    #[param(default)]
    fields: Vec<Field<Any>>,

    #[param(skip)]
    rest: Output,
}

impl RowPlugin for Dedupe {
    type State = Option<Vec<Option<Value<'static>>>>;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if self.fields.is_empty() {
            self.fields = setup.read_all(0);
        }
        self.rest = setup.output("rest");
        Ok(())
    }

    fn row(&self, previous: &mut Self::State, row: Row, out: &mut Out) -> Result<()> {
        let repeats =
            |held: &Vec<_>| self.fields.iter().zip(held).all(|(field, held)| row.get(field) == *held);
        if previous.as_ref().is_some_and(repeats) {
            out.emit_to(self.rest);
        } else {
            *previous = Some(row.hold(&self.fields));
        }
        Ok(())
    }
}

export!(Dedupe);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_previous_row_counts() {
        let values = [None, None, Some("a"), Some("a"), Some("b"), Some("a")];
        let rows: Json = values.iter().enumerate().map(|(n, x)| json!({ "n": n, "x": x })).collect();
        assert_eq!(
            Dedupe::trial(json!({ "fields": ["x"] })).rows(rows.clone()).column("n"),
            json!([0, 2, 4, 5])
        );
        assert_eq!(Dedupe::trial(json!({})).rows(rows).rows.len(), 6);
    }
}
