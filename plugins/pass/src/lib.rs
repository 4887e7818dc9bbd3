use contextor_sdk::*;

/// Passes every row on unchanged.
///
/// Use it to unite inputs that have the same fields, or to give a stream another `key`.
///
/// # Example
///
/// ```yaml
/// from: [hall, kitchen]
/// use: pass
/// ```
#[params]
struct Pass {}

impl RowPlugin for Pass {
    type State = ();

    fn row(&self, _: &mut (), _: Row, _: &mut Out) -> Result<()> {
        Ok(())
    }
}

export!(Pass);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_nothing() {
        let rows = json!([{ "id": "a", "value": 1.5 }, { "id": null, "value": 2.5 }]);
        assert_eq!(json!(Pass::trial(json!({})).rows(rows.clone()).rows), rows);
    }
}
