mod sheet;

use std::cmp::Ordering;

use contextor_sdk::*;

use crate::sheet::{Sheet, kind_of, line_of};

/// Adds the columns of the matching line of a CSV file, such as each device's limits.
///
/// The file's first line names its columns, and those of `on` must have the names of the fields. No two lines may
/// match the same row. Where no line matches, or a cell is empty, the value is the column's default, or null.
///
/// # Adds
///
/// - Each other column of the file: an int, float, bool or time if all its cells and its default are, else text.
///
/// # Example
///
/// ```yaml
/// use: lookup
/// with: { file: limits.csv, on: id, defaults: { low: 0, high: 100 } }
/// ```
#[params]
struct Lookup {
    /// The CSV file.
    file: File,
    /// The field to match, or a list of them.
    #[param(min_items = 1)]
    on: Vec<Field<Any>>,
    /// Values for rows that the file has none for, as `column: value`.
    #[param(default)]
    defaults: Entries<Option<String>>,
    /// The character between the file's cells.
    #[param(default = ",")]
    delimiter: String,

    #[param(skip)]
    added: Vec<Added<Any>>,
    #[param(skip)]
    fallback: Cells,
    /// Sorted by key.
    #[param(skip)]
    lines: Vec<Line>,
}

type Cells = Vec<Option<Value<'static>>>;

struct Line {
    number: u64,
    key: Cells,
    cells: Cells,
}

impl Lookup {
    fn in_file(&self, error: impl std::fmt::Display) -> Error {
        Error::new(format!("in {}, {error}", self.file.path())).about("file")
    }

    fn key_columns(&self, sheet: &Sheet) -> Result<Vec<usize>> {
        let column = |field: &Field<Any>| {
            let unknown = || Error::unknown(field.name(), "a column", sheet.names.iter().map(String::as_str));
            sheet
                .names
                .iter()
                .position(|name| name == field.name())
                .ok_or_else(|| self.in_file(unknown()).about("on"))
        };
        self.on.iter().map(column).collect()
    }

    /// Adds a field for each column but the key's, and returns their positions and types.
    fn add_fields(&mut self, sheet: &Sheet, key: &[usize], setup: &mut Setup) -> Result<Vec<(usize, Kind)>> {
        let mut columns = Vec::new();
        for (column, name) in sheet.names.iter().enumerate().filter(|(column, _)| !key.contains(column)) {
            let default = self
                .defaults
                .0
                .iter()
                .find(|(given, _)| given == name)
                .and_then(|(_, value)| value.as_deref());
            let kind = kind_of(sheet.records.iter().map(|record| &record[column]).chain(default));
            self.added.push(setup.add_as(Table::default(), name, kind));
            self.fallback.push(default.and_then(|default| Value::parse(default, kind)));
            columns.push((column, kind));
        }
        let names = || self.added.iter().map(Added::name);
        match self.defaults.0.iter().find(|(name, _)| names().all(|added| added != name)) {
            Some((name, _)) => {
                Err(Error::unknown(name, "a column that it adds", names()).about(format!("defaults.{name}")))
            }
            None => Ok(columns),
        }
    }

    fn read_lines(&self, sheet: &Sheet, key: &[usize], columns: &[(usize, Kind)]) -> Result<Vec<Line>> {
        let mut lines = Vec::new();
        for record in &sheet.records {
            let number = line_of(record);
            let key_cell =
                |(field, column): (&Field<Any>, &usize)| match Value::parse(&record[*column], field.kind()) {
                    None => bail!(
                        "line {number}: `{}` cannot match `{}`, which is {}",
                        &record[*column],
                        field.name(),
                        field.kind()
                    ),
                    value => Ok(value),
                };
            let cell = |((column, kind), default): (&(usize, Kind), &Option<Value<'static>>)| match &record
                [*column]
            {
                "" => default.clone(),
                text => Value::parse(text, *kind),
            };
            let key = self.on.iter().zip(key).map(key_cell).collect::<Result<_>>()?;
            lines.push(Line { number, key, cells: columns.iter().zip(&self.fallback).map(cell).collect() });
        }
        lines.sort_by(|a, b| a.key.partial_cmp(&b.key).unwrap_or(Ordering::Equal));
        match lines.array_windows().find(|[a, b]| a.key == b.key) {
            Some([a, b]) => bail!("lines {} and {} would match the same rows", a.number, b.number),
            None => Ok(lines),
        }
    }
}

impl RowPlugin for Lookup {
    type State = ();

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        let &[delimiter] = self.delimiter.as_bytes() else {
            bail!("delimiter" => "the delimiter must be one plain character, such as `;`")
        };
        let text = self.file.read_text().map_err(|error| error.about("file"))?;
        let sheet = Sheet::parse(&text, delimiter).map_err(|error| self.in_file(error))?;
        let key = self.key_columns(&sheet)?;
        let columns = self.add_fields(&sheet, &key, setup)?;
        self.lines = self.read_lines(&sheet, &key, &columns).map_err(|error| self.in_file(error))?;
        Ok(())
    }

    fn row(&self, _: &mut (), row: Row, out: &mut Out) -> Result<()> {
        let found = self.lines.binary_search_by(|line| {
            let key = line.key.iter().map(|cell| cell.as_ref().map(Value::borrowed));
            key.partial_cmp(self.on.iter().map(|field| row.get(field))).unwrap_or(Ordering::Less)
        });
        out.restore(found.map_or(&self.fallback, |line| &self.lines[line].cells), &self.added);
        Ok(())
    }
}

export!(Lookup);

#[cfg(test)]
mod tests {
    use super::*;

    fn with_file<T>(content: &str, mut parameters: Json, run: impl FnOnce(Trial) -> T) -> T {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        parameters["file"] = json!(file.path());
        run(Lookup::trial(parameters))
    }

    #[test]
    fn types_its_columns_and_falls_back_on_defaults() {
        let content = "\u{feff}id,high,zip,spare\r\nb, 8,0710,true\r\na,,\"1,2\",\r\n";
        let parameters = json!({ "on": ["id"], "defaults": { "high": "7.5" } });
        assert_eq!(
            json!(
                with_file(content, parameters, |trial| trial.series("id", json!(["a", "b", "c", null]))).rows
            ),
            json!([
                { "id": "a", "high": 7.5, "zip": "1,2", "spare": null },
                { "id": "b", "high": 8.0, "zip": "0710", "spare": true },
                { "id": "c", "high": 7.5, "zip": null, "spare": null },
                { "id": null, "high": 7.5, "zip": null, "spare": null },
            ])
        );
    }

    #[test]
    fn matches_several_fields_by_value() {
        let rows = json!([{ "site": "x", "n": 10 }, { "site": "x", "n": 9 }, { "site": "y", "n": 9 }]);
        let parameters = json!({ "on": ["site", "n"], "delimiter": ";" });
        let outcome = with_file("n;site;v\n09;x;1\n10;x;2\n", parameters, |trial| trial.rows(rows));
        assert_eq!(outcome.column("v"), json!([2, 1, null]));
    }

    #[test]
    fn says_what_is_wrong_with_the_file() {
        for (content, end) in [
            ("", "it is empty, but needs a line of column names"),
            ("ID,v\n", "`id` is not a column; did you mean `ID`?"),
            ("id,v,v\n", "column 3 needs a name of its own"),
            ("id,v\n1,2\n3\n", "the header has 2 cells, but line 3 has 1"),
            ("id,v\n1,2\n1,3\n", "lines 2 and 3 would match the same rows"),
            ("id,v\none,2\n", "line 2: `one` cannot match `id`, which is int"),
        ] {
            let problems =
                with_file(content, json!({ "on": ["id"] }), |trial| trial.problems(json!({ "id": 1 })));
            assert!(problems[0].ends_with(end), "{problems:?}");
        }
    }
}
