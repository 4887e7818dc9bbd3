//! Encodes rows in InfluxDB's line protocol.

use contextor_formats::field::print::{Value, Values};
use contextor_model::connector::SinkContext;
use contextor_model::{Field, Problem};
use xxhash_rust::xxh3::xxh3_64;

use crate::store::{field_named, time_field};

/// The names of the measurement, the tags and the fields are escaped already.
pub struct LineEncoder {
    /// The names of the rows' fields, unescaped.
    pub names: Vec<String>,
    measurement: Vec<u8>,
    tags: Vec<(usize, Vec<u8>)>,
    fields: Vec<(usize, Vec<u8>)>,
    time: Option<usize>,
}

pub struct Point {
    pub row: usize,
    pub line: Vec<u8>,
    /// The columns for which the point has no tag or field.
    pub nulls: Vec<usize>,
}

/// Returns None if the protocol cannot express the text: a line break, or a backslash before a character that it escapes.
fn escaped(text: &[u8], special: &[u8]) -> Option<Vec<u8>> {
    let mut escaped = Vec::with_capacity(text.len());
    for (at, byte) in text.iter().enumerate() {
        if *byte == b'\n' || *byte == b'\\' && text.get(at + 1).is_none_or(|next| b", =\"".contains(next)) {
            return None;
        }
        escaped.extend(special.contains(byte).then_some(b'\\'));
        escaped.push(*byte);
    }
    Some(escaped)
}

const UNWRITABLE: &str = "holds a line's end or a backslash, which InfluxDB cannot take";

impl LineEncoder {
    pub fn new(
        measurement: &str,
        tags: Option<Vec<String>>,
        time: Option<&str>,
        context: SinkContext,
    ) -> Result<Self, Problem> {
        let time = time_field(time, context)?;
        let tags = tags.unwrap_or_else(|| context.key.iter().map(|field| field.name.clone()).collect());
        let mut tags: Vec<usize> =
            tags.iter().map(|tag| field_named("tags", tag, context)).collect::<Result<_, _>>()?;
        tags.retain(|tag| Some(*tag) != time);
        tags.sort_by_key(|tag| &context.fields[*tag].name);
        tags.dedup();
        let named = |position: usize| {
            let Field { name, .. } = &context.fields[position];
            let escaped = escaped(name.as_bytes(), b", =").filter(|_| !["", "time"].contains(&&**name));
            let problem = || {
                Problem::error(format!("InfluxDB cannot take `{name}` as a name"))
                    .cure("Rename the field with `select`.")
            };
            Ok((position, escaped.ok_or_else(problem)?))
        };
        let fields = (0..context.fields.len()).filter(|it| Some(*it) != time && !tags.contains(it));
        let fields: Vec<_> = fields.map(named).collect::<Result<_, Problem>>()?;
        if fields.is_empty() {
            return Err(Problem::error("a point needs a field beside its tags and its time")
                .cure("Name fewer `tags`."));
        }
        let measurement = escaped(measurement.as_bytes(), b", ")
            .filter(|name| !name.starts_with(b"#") && !name[0].is_ascii_control());
        Ok(LineEncoder {
            names: context.fields.iter().map(|field| field.name.clone()).collect(),
            measurement: measurement
                .ok_or_else(|| Problem::error("InfluxDB cannot take that name").at(["measurement"]))?,
            tags: tags.into_iter().map(named).collect::<Result<_, _>>()?,
            fields,
            time,
        })
    }

    pub fn column_named(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|it| it == name)
    }

    /// The hash of a row's tags.
    pub fn series(&self, columns: &[Values], row: usize) -> u64 {
        let mut text = Vec::new();
        for (tag, _) in &self.tags {
            columns[*tag].get(row).inspect(|value| value.print(&mut text));
            text.push(b'\n');
        }
        xxh3_64(&text)
    }

    /// Returns None if the rows have no time field.
    pub fn time(&self, columns: &[Values], row: usize) -> Result<Option<i64>, String> {
        let of_field = |field: usize| match columns[field].get(row) {
            Some(Value::Time(time)) => Ok(time),
            _ => Err(format!("`{}` is null, so the point has no time", self.names[field])),
        };
        self.time.map(of_field).transpose()
    }

    /// Returns the row's point, or the reason why the row makes none.
    pub fn point(&self, columns: &[Values], row: usize, time: i64) -> Result<Point, String> {
        let (mut line, mut text) = (self.measurement.clone(), Vec::new());
        let shown = |name: &[u8]| format!("`{}` {UNWRITABLE}", String::from_utf8_lossy(name));
        for (tag, name) in &self.tags {
            text.clear();
            columns[*tag].get(row).inspect(|value| value.print(&mut text));
            if !text.is_empty() {
                let value = escaped(&text, b", =").ok_or_else(|| shown(name))?;
                line.extend([b",", &name[..], b"=", &value[..]].concat());
            }
        }
        let mut separator = b' ';
        for (value, name) in
            self.fields.iter().filter_map(|(field, name)| Some((columns[*field].get(row)?, name)))
        {
            line.push(std::mem::replace(&mut separator, b','));
            line.extend(name.iter().chain(b"="));
            text.clear();
            value.print(&mut text);
            match value {
                Value::Int(_) => line.extend(text.iter().chain(b"i")),
                Value::Float(_) | Value::Bool(_) => line.extend(&text),
                _ if text.contains(&b'\n') => return Err(shown(name)),
                _ => {
                    let escape =
                        |byte: &u8| b"\"\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]);
                    line.extend([b'"'].into_iter().chain(text.iter().flat_map(escape)).chain([b'"']));
                }
            }
        }
        if separator == b' ' {
            return Err("all its fields are null, and a point needs one".into());
        }
        self.time(columns, row)?;
        line.extend(format!(" {time}\n").bytes());
        let nulls = (0..columns.len()).filter(|column| columns[*column].get(row).is_none()).collect();
        Ok(Point { row, line, nulls })
    }
}
