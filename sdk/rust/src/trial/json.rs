//! Between a trial's JSON rows and the contract's columns.

use crate::contract::{algorithm, wire};
use crate::input::Column;
use crate::output::Builder;
use crate::{Any, FieldInfo, FieldType, Json, Kind, Time, Value};

pub const TIME_FIELD: &str = "time";

pub fn time_of(row: &Json) -> i64 {
    (row[TIME_FIELD].as_f64().unwrap_or(0.0) * 1e9).round() as i64
}

pub fn fields_of(rows: &[Json]) -> Vec<FieldInfo> {
    let mut kinds: Vec<(&String, Option<Kind>)> = Vec::new();
    for (name, value) in rows.iter().filter_map(Json::as_object).flatten() {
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

pub fn table_of(rows: &[Json], fields: &[FieldInfo], reads: &[u32]) -> wire::Table {
    let column = |read: &u32| {
        let FieldInfo { name, kind } = &fields[*read as usize];
        let mut builder = Builder::new(*kind, rows.len());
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
    wire::Table { times: rows.iter().map(time_of).collect(), columns: reads.iter().map(column).collect() }
}

/// The answer to a call of one item, whose input values are `carried`.
pub fn rows_of(output: &algorithm::Output, emitted: wire::Emitted, carried: &Json) -> Vec<Json> {
    let count = emitted.causes.map_or(1, |causes| causes.len());
    let tables: Vec<Vec<Column>> = emitted
        .tables
        .into_iter()
        .map(|table| table.columns.into_iter().map(Column::from).collect())
        .collect();
    let row = |table: usize, row: usize| {
        let mut columns = tables[table].iter();
        let cells = output.tables[table].fields.iter().map(|field| {
            let cell = match field.carried {
                Some(from) => carried[from as usize].clone(),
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
    (0..count).map(|index| if emitted.ends.is_empty() { row(0, index) } else { window(index) }).collect()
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
