use contextor_sdk::*;

/// Turns a fused window into one window of all its inputs' rows.
///
/// This formatter is inserted wherever `merge` feeds a window plugin. The rows come in order of time, and have
/// the fields of all inputs, null where their own input has none. Fields of one name must have one type, but
/// an int may meet a float.
///
/// # Adds
///
/// - `input` (text): the name of the input that the row came from.
///
/// # Example
///
/// ```yaml
/// use: pool
/// with: { as: room }
/// ```
#[params]
struct Pool {
    /// The name of the added field.
    #[param(rename = "as", default = "input")]
    origin_name: String,

    #[param(skip)]
    table: Table,
    #[param(skip)]
    origin: Added<String>,
    #[param(skip)]
    parts: Vec<Part>,
}

struct Part {
    name: String,
    fields: Vec<Field<Any>>,
    copies: Vec<Added<Any>>,
}

fn union_of(inputs: &[Input]) -> Result<Vec<FieldInfo>> {
    let mut union: Vec<(FieldInfo, &str)> = Vec::new();
    for input in inputs {
        for field in &input.fields {
            match union.iter_mut().find(|(known, _)| known.name == field.name) {
                None => union.push((field.clone(), &input.name)),
                Some((known, _)) if known.kind == field.kind => {}
                Some((known, _)) if known.kind.is_number() && field.kind.is_number() => {
                    known.kind = Kind::Float
                }
                Some((known, first)) => bail!(
                    "field `{}` is {} in `{first}`, but {} in `{}`; rename one with `select`",
                    field.name,
                    known.kind,
                    field.kind,
                    input.name
                ),
            }
        }
    }
    Ok(union.into_iter().map(|(field, _)| field).collect())
}

impl WindowPlugin for Pool {
    type State = ();

    const INPUT_FAMILY: &str = "fused";
    const OUTPUT_FAMILY: &str = "window";
    const ROLE: Role = Role::DefaultFormatter;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        self.table = setup.table("");
        let union = union_of(setup.inputs())?;
        if union.iter().any(|field| field.name == self.origin_name) {
            bail!("as" => "an input has a field `{}` already; give the added one another name with `as`", self.origin_name);
        }
        let added: Vec<_> =
            union.iter().map(|field| setup.add_as(self.table, &field.name, field.kind)).collect();
        self.origin = setup.add_to(self.table, &self.origin_name);
        for input in 0..setup.inputs().len() {
            let fields = setup.read_all(input);
            let copies =
                fields.iter().filter_map(|field| added.iter().find(|added| added.name() == field.name()));
            let copies = copies.cloned().collect();
            self.parts.push(Part { name: setup.inputs()[input].name.clone(), fields, copies });
        }
        Ok(())
    }

    fn window(&self, _: &mut (), window: Window, out: &mut Out) -> Result<()> {
        for (input, part) in self.parts.iter().enumerate().filter(|(it, _)| !window.rows_of(*it).is_empty()) {
            out.set(&self.origin, part.name.as_str());
            out.copy_rows(self.table, window.rows_of(input), &part.fields, &part.copies);
        }
        out.sort_by_time(self.table);
        Ok(())
    }
}

export!(Pool);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unites_the_fields_and_sorts_the_rows() {
        let outcome = Pool::trial(json!({})).window(json!([
            { "$from": "a", "time": 2, "x": 1 },
            { "$from": "b", "time": 1, "x": 0.5, "y": "on" },
        ]));
        assert_eq!(
            outcome.rows[0][""],
            json!([{ "time": 1, "x": 0.5, "y": "on", "input": "b" }, { "time": 2, "x": 1.0, "y": null, "input": "a" }])
        );
    }

    #[test]
    fn values_of_every_type_stay_with_their_rows_from_window_to_window() {
        let row = |number: usize| {
            let unless = |period: usize, value: Json| if number % period == 1 { Json::Null } else { value };
            json!({
                "time": number * 7 % 10,
                "text": unless(5, json!("é".repeat(number % 13))),
                "flag": unless(4, json!(number.is_multiple_of(3))),
                "int": unless(7, json!(number)),
                "float": unless(9, json!(number as f64 + 0.5)),
            })
        };
        let with = |name: &str, number: usize| {
            let mut row = row(number);
            row[name] = json!(["a", "longer than sixteen bytes"][number % 2]);
            row
        };
        let windows = [0..30, 30..31, 31..60];
        let given =
            windows.clone().map(|numbers| Vec::from_iter(numbers.map(|number| with("$from", number))));
        let expected = windows.map(|numbers| {
            let mut rows = Vec::from_iter(numbers.map(|number| with("input", number)));
            rows.sort_by_key(|row| (row["time"].as_u64(), row["input"] != "a"));
            json!({ "": rows })
        });
        assert_eq!(Pool::trial(json!({})).windows(json!(given)).rows, expected);
    }

    #[test]
    fn one_name_needs_one_type() {
        assert_eq!(
            Pool::trial(json!({})).problems(json!([{ "$from": "a", "x": 1 }, { "$from": "b", "x": "on" }])),
            ["field `x` is int in `a`, but text in `b`; rename one with `select`"]
        );
    }
}
