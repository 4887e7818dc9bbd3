mod cell;
mod index;
mod lines;
mod sheet;

use contextor_sdk::*;

use crate::lines::{Column, Key, Lines};
use crate::sheet::{Line, Sheet, widened};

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
    added: Vec<AddedColumn>,
    #[param(skip)]
    lines: Lines,
}

struct AddedColumn {
    field: Added<Any>,
    kind: Kind,
    default: Option<Value<'static>>,
}

impl Lookup {
    fn in_file(&self, error: impl std::fmt::Display) -> Error {
        Error::new(format!("in {}, {error}", self.file.path())).about("file")
    }

    fn open(&self, delimiter: u8) -> Result<Sheet> {
        let text = sheet::read(&self.file).map_err(|error| error.about("file"))?;
        Sheet::open(text, delimiter).map_err(|error| self.in_file(error))
    }

    fn default_of(&self, column: &str) -> Option<&str> {
        self.defaults.0.iter().find(|(name, _)| name == column).and_then(|(_, value)| value.as_deref())
    }

    /// Reads the sheet to its end, to find the type of each column but the key's.
    fn other_columns(&self, sheet: &mut Sheet) -> Result<Vec<Column>> {
        let is_key = |name: &str| self.on.iter().any(|field| field.name() == name);
        let mut kinds: Vec<(usize, Option<Kind>)> = (sheet.names.iter().enumerate())
            .filter(|(_, name)| !is_key(name))
            .map(|(column, name)| (column, widened(None, self.default_of(name).unwrap_or_default())))
            .collect();
        let mut line = Line::default();
        while sheet.read_into(&mut line)? {
            for (column, kind) in kinds.iter_mut().filter(|(_, kind)| *kind != Some(Kind::Text)) {
                *kind = widened(*kind, line.cell(*column));
            }
        }
        Ok(kinds.into_iter().map(|(column, kind)| (column, kind.unwrap_or(Kind::Text))).collect())
    }

    fn key_columns(&self, names: &[String]) -> Result<Vec<Column>> {
        let column = |field: &Field<Any>| {
            let unknown = || Error::unknown(field.name(), "a column", names.iter().map(String::as_str));
            let position = names.iter().position(|name| name == field.name());
            Ok((position.ok_or_else(|| self.in_file(unknown()).about("on"))?, field.kind()))
        };
        self.on.iter().map(column).collect()
    }

    fn add_fields(&mut self, names: &[String], columns: &[Column], setup: &mut Setup) -> Result<()> {
        for &(column, kind) in columns {
            let field = setup.add_as(Table::default(), &names[column], kind);
            let default = self.default_of(&names[column]).and_then(|default| Value::parse(default, kind));
            self.added.push(AddedColumn { field, kind, default });
        }
        let names = || self.added.iter().map(|added| added.field.name());
        match self.defaults.0.iter().find(|(name, _)| names().all(|added| added != name)) {
            Some((name, _)) => {
                Err(Error::unknown(name, "a column that it adds", names()).about(format!("defaults.{name}")))
            }
            None => Ok(()),
        }
    }
}

/// Names the first two lines that have this key.
fn repetition(mut sheet: Sheet, columns: &[Column], key: &Key) -> Error {
    let (mut line, mut first) = (Line::default(), None);
    while matches!(sheet.read_into(&mut line), Ok(true)) {
        let has = |(&(column, kind), value): (&Column, &Value)| {
            column < sheet.names.len() && Value::parse(line.cell(column), kind).as_ref() == Some(value)
        };
        if columns.iter().zip(key).all(has)
            && let Some(first) = first.replace(line.number())
        {
            return Error::new(format!("lines {first} and {} would match the same rows", line.number()));
        }
    }
    Error::new("the lines changed while they were read")
}

impl RowPlugin for Lookup {
    type State = ();

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        let &[delimiter] = self.delimiter.as_bytes() else {
            bail!("delimiter" => "the delimiter must be one plain character, such as `;`")
        };
        // A field that is listed twice would be stored twice, and need more room than its text.
        let mut listed = std::collections::BTreeSet::new();
        self.on.retain(|field| listed.insert(field.name().to_owned()));

        let mut sheet = self.open(delimiter)?;
        let others = self.other_columns(&mut sheet).map_err(|error| self.in_file(error))?;
        let key = self.key_columns(&sheet.names)?;
        self.add_fields(&sheet.names, &others, setup)?;
        let sheet = Sheet::open(sheet.into_bytes(), delimiter)?;
        match Lines::load(sheet, &key, &others).map_err(|error| self.in_file(error))? {
            Ok(lines) => self.lines = lines,
            // The lines have replaced the text, which alone has their numbers.
            Err(repeated) => return Err(self.in_file(repetition(self.open(delimiter)?, &key, &repeated))),
        }
        Ok(())
    }

    fn row(&self, _: &mut (), row: Row, out: &mut Out) -> Result<()> {
        let mut line = self.lines.find(self.on.iter().map(|field| row.get(field)));
        for AddedColumn { field, kind, default } in &self.added {
            let value = match &mut line {
                Some(line) => line.read(*kind),
                None => None,
            };
            out.set(field, value.or_else(|| default.as_ref().map(Value::borrowed)));
        }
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

    #[test]
    fn names_the_first_two_lines_of_the_lowest_key_that_repeats() {
        let content = "id,v\n7,\"a\nb\"\n7,c\n0,d\n-0.0,e\n0e3,f\n";
        let problems =
            with_file(content, json!({ "on": ["id", "id"] }), |trial| trial.problems(json!({ "id": 1.5 })));
        assert!(problems[0].ends_with("lines 5 and 6 would match the same rows"), "{problems:?}");
    }

    /// Returns the text of a cell, as short as one of its type can be, or of any length.
    fn random_cell(random: &mut Random, kind: Kind) -> String {
        let number = random.bits().cast_signed() >> (random.bits() % 64);
        match (kind, random.bits() % 5) {
            (_, 0) => String::new(),
            (Kind::Int, _) | (Kind::Float, 1) => number.to_string(),
            (Kind::Float, 2) => format!("{}e{}", number % 10, random.bits().cast_signed() % 300),
            (Kind::Float, 3) => format!("-{}.{}", (number % 2).abs(), random.bits() % 3),
            (Kind::Float, _) => format!("{}.{}", number % 1000, random.bits() >> (random.bits() % 64)),
            (Kind::Bool, choice) => ["true", "FALSE"][choice as usize % 2].into(),
            (Kind::Time, _) => format!("{}0101T00Z", 1700 + random.bits() % 500),
            (Kind::Bytes, _) => "0aff".repeat(number as usize % 80) + "ff",
            (Kind::Text, _) => "é".repeat(number as usize % 150) + &(number % 10).to_string(),
        }
    }

    #[test]
    fn finds_the_values_that_parsing_each_cell_gives() {
        const KINDS: [Kind; 6] = [Kind::Text, Kind::Int, Kind::Float, Kind::Bool, Kind::Time, Kind::Bytes];
        let mut random = Random::from_seed(1);
        for round in 0..300 {
            let mut column = |column| (column, KINDS[random.bits() as usize % KINDS.len()]);
            let columns: Vec<Column> = (0..2 + round % 3).rev().map(&mut column).collect();
            let (key, others) = columns.split_at(1 + round % 2);
            let mut text = (0..columns.len()).map(|it| it.to_string()).collect::<Vec<_>>().join(",");
            // Each key, with its other values if the table has it.
            let mut model: Vec<(_, Option<Vec<Option<Value>>>)> = Vec::new();
            for number in 0..round {
                let cells: Vec<String> =
                    columns.iter().rev().map(|(_, kind)| random_cell(&mut random, *kind)).collect();
                let parsed = |(column, kind): &Column| Value::parse(&cells[*column], *kind);
                let values: Vec<_> = key.iter().map(parsed).collect();
                if model.iter().any(|(other, _)| *other == values) {
                    continue;
                }
                let is_listed = number % 4 != 0 && !values.contains(&None);
                if is_listed {
                    text += &format!("\n{}", cells.join(","));
                }
                let unless_empty = |it: &Column| parsed(it).filter(|_| !cells[it.0].is_empty());
                model.push((values, is_listed.then(|| others.iter().map(unless_empty).collect())));
            }
            let lines = Lines::load(Sheet::open(text.into(), b',').unwrap(), key, others).unwrap().unwrap();
            for (values, expected) in model {
                let found = lines.find(values.iter().cloned());
                let found =
                    found.map(|mut line| Vec::from_iter(others.iter().map(|(_, kind)| line.read(*kind))));
                // As text, so that -0 differs from 0.
                assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{values:?}");
            }
        }
    }
}
