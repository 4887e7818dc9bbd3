use contextor_sdk::*;

/// Makes one row of each piece of a text.
///
/// The row's other fields are repeated. A row whose text is null goes on once, with null.
///
/// # Adds
///
/// - The piece (text), in the place of `field`, or under the name `as`.
///
/// # Example
///
/// ```yaml
/// use: split
/// with: { field: message, on: " ", as: word }
/// ```
#[params]
struct Split {
    /// The text to cut.
    field: Field<String>,
    /// What stands between the pieces. Without it, any white space.
    on: Option<String>,
    /// With `on`: also emit the pieces that are empty.
    #[param(default = false)]
    keep_empty: bool,
    /// A new field for the piece, which leaves the text as it is.
    #[param(rename = "as")]
    added: Option<Added<String>>,

    #[param(skip)]
    replaced: Added<Any>,
}

impl RowPlugin for Split {
    type State = ();

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if self.on.as_deref() == Some("") {
            bail!("on" => "`on` cannot be empty; leave it out to cut at white space");
        }
        if self.added.is_none() {
            self.replaced = setup.replace_as(self.field.name(), Kind::Text);
        }
        Ok(())
    }

    fn row(&self, _: &mut (), row: Row, out: &mut Out) -> Result<()> {
        let Some(text) = row.get(&self.field) else { return Ok(()) };
        out.skip();
        let emit = |piece: &str| {
            match &self.added {
                Some(added) => out.set(added, piece),
                None => out.set(&self.replaced, Value::Text(piece.into())),
            }
            out.emit();
        };
        match &self.on {
            Some(on) => {
                text.split(on.as_str()).filter(|piece| self.keep_empty || !piece.is_empty()).for_each(emit)
            }
            None => text.split_whitespace().for_each(emit),
        }
        Ok(())
    }
}

export!(Split);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_replace_the_text() {
        let outcome = Split::trial(json!({ "field": "x" })).series("x", json!([" a \t b", "", null]));
        assert_eq!(outcome.column("x"), json!(["a", "b", null]));
    }

    #[test]
    fn empty_pieces_are_kept_on_request() {
        let run = |keep: bool| {
            let trial = Split::trial(json!({ "field": "x", "on": ",", "as": "piece", "keep_empty": keep }));
            trial.series("x", json!(["a,,b"]))
        };
        assert_eq!(run(true).column("piece"), json!(["a", "", "b"]));
        assert_eq!(
            json!(run(false).rows),
            json!([{ "x": "a,,b", "piece": "a" }, { "x": "a,,b", "piece": "b" }])
        );
    }
}
