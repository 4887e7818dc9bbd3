//! Writes points, for the format and for the `influxdb` sink.

use std::ops::Range;

use contextor_model::connector::Refusal;
use contextor_model::wording::quoted_list;
use contextor_model::{Field, Kind, Problem, find_field, index_of};

use super::{MEASUREMENT, SinkSettings};
use crate::descriptor::Selection;
use crate::encode::RowEncoder;
use crate::field::print::{Value, Values};

const UNWRITABLE: &str = "holds a line's end or a backslash, which InfluxDB cannot take";

pub enum Measurement<'a> {
    Named(&'a str),
    /// Each row's value in this column.
    Column(usize),
}

/// The columns that are neither the measurement, nor a tag, nor the time are the point's fields.
pub struct PointSettings<'a> {
    pub measurement: Measurement<'a>,
    pub tags: Vec<usize>,
    pub time: Option<usize>,
}

/// Each tag and field is a column with its escaped name.
pub struct PointEncoder {
    /// The names of all columns, unescaped.
    pub names: Vec<String>,
    /// The escaped name, or else the column.
    measurement: Result<Vec<u8>, usize>,
    tags: Vec<(usize, Vec<u8>)>,
    fields: Vec<(usize, Vec<u8>)>,
    time: Option<usize>,
}

/// Returns None if the protocol cannot express the text: a line break, or a backslash before a character that it escapes.
fn escaped(text: &[u8], special: &[u8]) -> Option<Vec<u8>> {
    let mut escaped = Vec::with_capacity(text.len());
    for (at, byte) in text.iter().enumerate() {
        if matches!(byte, b'\n' | b'\r')
            || *byte == b'\\' && text.get(at + 1).is_none_or(|next| b", =\"".contains(next))
        {
            return None;
        }
        escaped.extend(special.contains(byte).then_some(b'\\'));
        escaped.push(*byte);
    }
    Some(escaped)
}

fn escaped_measurement(name: &[u8]) -> Option<Vec<u8>> {
    escaped(name, b", ").filter(|name| name.first().is_some_and(|it| *it != b'#' && !it.is_ascii_control()))
}

impl PointEncoder {
    pub fn new(fields: &[Field], settings: PointSettings) -> Result<Self, Problem> {
        let PointSettings { measurement, mut tags, time } = settings;
        let measurement = match measurement {
            Measurement::Column(column) => Err(column),
            Measurement::Named(name) => Ok(escaped_measurement(name.as_bytes())
                .ok_or_else(|| Problem::error("InfluxDB cannot take that name").at(["measurement"]))?),
        };
        let is_free = |column: &usize| Some(*column) != time && measurement.as_ref().err() != Some(column);
        tags.retain(is_free);
        tags.sort_by_key(|tag| &fields[*tag].name);
        tags.dedup();
        let named = |column: usize| {
            let name = &fields[column].name;
            let escaped = escaped(name.as_bytes(), b", =").filter(|_| !["", "time"].contains(&&**name));
            let problem = || {
                Problem::error(format!("InfluxDB cannot take `{name}` as a name"))
                    .cure("Rename the field with `select`.")
            };
            Ok((column, escaped.ok_or_else(problem)?))
        };
        let others = (0..fields.len()).filter(|column| is_free(column) && !tags.contains(column));
        let others: Vec<_> = others.map(named).collect::<Result<_, Problem>>()?;
        if others.is_empty() {
            return Err(Problem::error("a point needs a field beside its tags and its time")
                .cure("Name fewer `tags`."));
        }
        Ok(PointEncoder {
            names: fields.iter().map(|field| field.name.clone()).collect(),
            tags: tags.into_iter().map(named).collect::<Result<_, _>>()?,
            fields: others,
            measurement,
            time,
        })
    }

    pub fn tag_columns(&self) -> impl Iterator<Item = usize> {
        self.tags.iter().map(|(column, _)| *column)
    }

    /// Returns None if the rows have no time field.
    pub fn time(&self, columns: &[Values], row: usize) -> Result<Option<i64>, String> {
        let of_field = |field: usize| match columns[field].get(row) {
            Some(Value::Time(time)) => Ok(time),
            _ => Err(format!("`{}` is null, so the point has no time", self.names[field])),
        };
        self.time.map(of_field).transpose()
    }

    /// Returns the row's line up to its time, or the reason why the row makes no point.
    pub fn without_time(&self, columns: &[Values], row: usize) -> Result<Vec<u8>, String> {
        let printed = |column: usize| {
            let mut text = Vec::new();
            columns[column].get(row).inspect(|value| value.print(&mut text));
            text
        };
        let mut line = self.measurement.clone().or_else(|column| {
            escaped_measurement(&printed(column)).ok_or("InfluxDB cannot take its `measurement` as a name")
        })?;
        let unwritable = |column: usize| format!("`{}` {UNWRITABLE}", self.names[column]);
        for (tag, name) in &self.tags {
            let value = escaped(&printed(*tag), b", =").ok_or_else(|| unwritable(*tag))?;
            if !value.is_empty() {
                line.extend([b",", &name[..], b"=", &value[..]].concat());
            }
        }
        let mut separator = b' ';
        for (field, name) in &self.fields {
            let Some(value) = columns[*field].get(row) else { continue };
            line.push(std::mem::replace(&mut separator, b','));
            line.extend(name.iter().chain(b"="));
            match value {
                Value::Int(_) | Value::Float(_) | Value::Bool(_) => value.print(&mut line),
                Value::Text(text) if text.contains('\n') => return Err(unwritable(*field)),
                _ => {
                    let escape =
                        |byte: u8| b"\"\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
                    line.extend(
                        [b'"'].into_iter().chain(printed(*field).into_iter().flat_map(escape)).chain([b'"']),
                    );
                }
            }
            line.extend(matches!(value, Value::Int(_)).then_some(b'i'));
        }
        if separator == b' ' {
            Err("all its fields are null, and a point needs one".into())
        } else {
            Ok(line)
        }
    }

    fn line(&self, columns: &[Values], row: usize) -> Result<Vec<u8>, String> {
        let mut line = self.without_time(columns, row)?;
        if let Some(time) = self.time(columns, row)? {
            line.push(b' ');
            Value::Int(time).print(&mut line);
        }
        line.push(b'\n');
        Ok(line)
    }
}

/// Points with equal tags and time overwrite each other in InfluxDB, so by default all that tells devices apart is a tag.
pub(super) fn of_sink(
    settings: SinkSettings,
    selection: &Selection,
    fields: &[Field],
) -> Result<PointEncoder, Problem> {
    let of_kind = |kind: Kind| (0..fields.len()).filter(move |column| fields[*column].kind == kind);
    let find = |setting: &str, name: &str| {
        let names = || fields.iter().map(|field| field.name.as_str());
        find_field(fields, name).ok_or_else(|| {
            let known = format!("They have {}.", quoted_list(names()));
            Problem::error(format!("the rows have no field `{name}`"))
                .suggest(name, names(), known)
                .at([setting])
        })
    };
    let time = match (&settings.time, selection.time.as_deref().and_then(|time| index_of(fields, time))) {
        (Some(name), _) => Some(find("time", name)?),
        (None, Some(time)) => Some(time),
        (None, None) if of_kind(Kind::Time).count() <= 1 => of_kind(Kind::Time).next(),
        (None, None) => {
            return Err(Problem::error("the rows have several times")
                .cure("Name the points' time: `format: { line_protocol: { time: FIELD } }`."));
        }
    };
    if let Some(Field { name, kind }) =
        time.map(|time| &fields[time]).filter(|field| field.kind != Kind::Time)
    {
        return Err(Problem::error(format!("field `{name}` is {kind}, not a time"))
            .cure("Name a time field.")
            .at(["time"]));
    }
    let tags = match settings.tags.as_ref().or(Some(&selection.key).filter(|key| !key.is_empty())) {
        Some(names) => names.iter().map(|name| find("tags", name)).collect::<Result<_, _>>()?,
        None => of_kind(Kind::Text).collect(),
    };
    let measurement = match (&settings.measurement, index_of(fields, MEASUREMENT)) {
        (None, Some(column)) if fields[column].kind == Kind::Text => Measurement::Column(column),
        (name, _) => Measurement::Named(name.as_deref().unwrap_or("contextor")),
    };
    PointEncoder::new(fields, PointSettings { measurement, tags, time })
}

impl RowEncoder for PointEncoder {
    fn media_type(&self) -> &'static str {
        crate::text::MEDIA_TYPE
    }

    /// A message ends with a line feed too, as Telegraf's do.
    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        out.extend(self.line(columns, row).unwrap_or_default());
    }

    fn record(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        self.row(columns, row, out);
    }

    fn refusals(&self, columns: &[Values], rows: Range<usize>) -> Vec<Refusal> {
        rows.filter_map(|row| Some(Refusal { row, reason: self.line(columns, row).err()? })).collect()
    }
}
