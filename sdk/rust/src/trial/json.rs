//! Between a trial's JSON rows and the contract's columns.

use crate::contract::{algorithm, wire};
use crate::input::Column;
use crate::output::Builder;
use crate::{Any, FieldInfo, FieldType, Input, Json, Kind, Time, Value};

const TIME_FIELD: &str = "time";
const ORIGIN: &str = "$from";

pub fn origin_of(row: &Json) -> &str {
    row[ORIGIN].as_str().unwrap_or("input")
}

/// In the order in which the rows first name them.
pub fn inputs_of(rows: &[Json]) -> Vec<Input> {
    let mut inputs: Vec<Input> = Vec::new();
    for name in rows.iter().map(origin_of).chain(rows.is_empty().then_some("input")) {
        if inputs.iter().all(|input| input.name != name) {
            let fields = fields_of(rows.iter().filter(|row| origin_of(row) == name));
            let time = fields.iter().any(|field| field.name == TIME_FIELD).then(|| TIME_FIELD.into());
            inputs.push(Input { name: name.into(), fields, time });
        }
    }
    inputs
}

pub fn time_of(row: &Json) -> i64 {
    (row[TIME_FIELD].as_f64().unwrap_or(0.0) * 1e9).round() as i64
}

fn fields_of<'a>(rows: impl Iterator<Item = &'a Json>) -> Vec<FieldInfo> {
    let mut kinds: Vec<(&String, Option<Kind>)> = Vec::new();
    for (name, value) in rows.filter_map(Json::as_object).flatten().filter(|(name, _)| *name != ORIGIN) {
        let kind = match value {
            _ if name == TIME_FIELD => Some(Kind::Time),
            Json::Null => None,
            Json::Bool(_) => Some(Kind::Bool),
            Json::Number(number) if number.is_f64() => Some(Kind::Float),
            Json::Number(_) => Some(Kind::Int),
            Json::Array(_) => Some(Kind::Bytes),
            Json::String(_) | Json::Object(_) => Some(Kind::Text),
        };
        match kinds.iter_mut().find(|(known, _)| *known == name) {
            None => kinds.push((name, kind)),
            Some((_, known)) if known.is_none() || kind == Some(Kind::Float) => *known = kind,
            Some(_) => {}
        }
    }
    kinds
        .into_iter()
        .map(|(name, kind)| FieldInfo { name: name.clone(), kind: kind.unwrap_or(Kind::Float) })
        .collect()
}

pub fn table_of(rows: &[&Json], fields: &[FieldInfo], reads: &[u32]) -> wire::Table {
    let column = |read: &u32| {
        let FieldInfo { name, kind } = &fields[*read as usize];
        let mut builder = Builder::new(*kind);
        builder.make_room(rows.len());
        for (index, row) in rows.iter().enumerate() {
            let cell = &row[name];
            let value = match kind {
                Kind::Text => cell.as_str().map(|text| Value::Text(text.into())),
                Kind::Int => cell.as_i64().map(Value::Int),
                Kind::Float => cell.as_f64().map(Value::Float),
                Kind::Bool => cell.as_bool().map(Value::Bool),
                Kind::Time => cell.is_number().then(|| Value::Time(Time(time_of(row)))),
                Kind::Bytes => serde_json::from_value::<Vec<u8>>(cell.clone())
                    .ok()
                    .map(|bytes| Value::Bytes(bytes.into())),
            };
            if let Some(value) = value {
                Any::write(&mut builder, index, value);
            }
        }
        builder.finish(rows.len())
    };
    wire::Table {
        times: rows.iter().copied().map(time_of).collect(),
        columns: reads.iter().map(column).collect(),
    }
}

/// One output of the answer to a call. Carried fields come from the `items`, which have the `fields`.
pub fn rows_of(
    output: &algorithm::Output,
    emitted: wire::Emitted,
    items: &[Json],
    fields: &[FieldInfo],
) -> Vec<Json> {
    let causes = emitted.causes.unwrap_or_else(|| (0..items.len() as u32).collect());
    let tables: Vec<Vec<Column>> = emitted
        .tables
        .into_iter()
        .map(|table| table.columns.into_iter().map(Column::from).collect())
        .collect();
    let row = |table: usize, row: usize| {
        let mut columns = tables[table].iter();
        let cells = output.tables[table].fields.iter().map(|field| {
            let cell = match field.carried {
                Some(from) => items[causes[row] as usize][&fields[from as usize].name].clone(),
                None => columns.next().and_then(|column| column.get::<Any>(row)).map_or(Json::Null, to_json),
            };
            (field.name.clone(), cell)
        });
        Json::Object(cells.collect())
    };
    let window = |index: usize| {
        let tables = emitted.ends.iter().enumerate().map(|(table, ends)| {
            let first = index.checked_sub(1).map_or(0, |previous| ends[previous]);
            (
                output.tables[table].name.clone(),
                (first..ends[index]).map(|at| row(table, at as usize)).collect(),
            )
        });
        Json::Object(tables.collect())
    };
    (0..causes.len())
        .map(|index| if emitted.ends.is_empty() { row(0, index) } else { window(index) })
        .collect()
}

fn to_json(value: Value) -> Json {
    const SECOND: i64 = 1_000_000_000;
    match value {
        Value::Time(Time(time)) if time % SECOND == 0 => (time / SECOND).into(),
        Value::Time(Time(time)) => (time as f64 / 1e9).into(),
        Value::Bytes(bytes) => bytes.into_owned().into(),
        other => other.to_json(),
    }
}
