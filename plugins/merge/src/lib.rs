use contextor_sdk::*;

/// Brings together several inputs' rows, for each key and window.
///
/// The inputs may have different fields. The output is of the family `fused`: each window holds every input's
/// rows under that input's name. For a node or sink that needs plain rows, the formatter `flatten` is inserted;
/// for a window plugin, `pool`.
///
/// # Example
///
/// ```yaml
/// from: [hall, kitchen]
/// window: { size: 1m }
/// use: merge
/// ```
#[params]
struct Merge {
    #[param(skip)]
    parts: Vec<Part>,
}

struct Part {
    table: Table,
    fields: Vec<Field<Any>>,
    copies: Vec<Added<Any>>,
}

impl WindowPlugin for Merge {
    type State = ();

    const OUTPUT_FAMILY: &str = "fused";

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        setup.separate_inputs();
        for (index, input) in setup.inputs().to_vec().iter().enumerate() {
            let (table, fields) = (setup.table(&input.name), setup.read_all(index));
            self.parts.push(Part { table, copies: setup.add_copies(table, &fields), fields });
        }
        Ok(())
    }

    fn window(&self, _: &mut (), window: Window, out: &mut Out) -> Result<()> {
        for (input, part) in self.parts.iter().enumerate() {
            out.copy_rows(part.table, window.rows_of(input), &part.fields, &part.copies);
        }
        Ok(())
    }
}

export!(Merge);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_each_inputs_rows_under_its_name() {
        let outcome = Merge::trial(json!({})).windows(json!([
            [{ "$from": "a", "x": 1 }, { "$from": "b", "y": "on" }, { "$from": "a", "x": 2 }],
            [{ "$from": "b", "y": null }],
        ]));
        assert_eq!(
            json!(outcome.rows),
            json!([{ "a": [{ "x": 1 }, { "x": 2 }], "b": [{ "y": "on" }] }, { "a": [], "b": [{ "y": null }] }])
        );
    }
}
