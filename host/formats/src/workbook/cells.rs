//! Writes a sheet's cells as CSV, with a line for each row.

use std::collections::HashMap;
use std::io::{Cursor, Write};
use std::ops::ControlFlow;

use calamine::{Data, ExcelDateTime, Reader, Sheets};
use contextor_model::Problem;
use jiff::SignedDuration;

use super::archive::too_large;
use super::damaged;
use crate::field::inference::is_value;
use crate::field::number::LARGEST_EXACT;
use crate::field::print::Value;

pub type Workbook<'a> = Sheets<Cursor<&'a [u8]>>;

/// Calls `found` with the row, the column and the value of each cell that has one, row by row. Today's Excel files are
/// read cell by cell, so that a stray cell far from the others costs no memory.
fn for_each_cell(
    workbook: &mut Workbook,
    sheet: &str,
    mut found: impl FnMut(usize, usize, &Data) -> ControlFlow<()>,
) -> Result<(), Problem> {
    if let Sheets::Xlsx(workbook) = workbook {
        let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
        while let Some(cell) = cells.next_cell().map_err(damaged)? {
            let ((row, column), value) = (cell.get_position(), Data::from(cell.get_value().clone()));
            if value != Data::Empty && found(row as usize, column as usize, &value).is_break() {
                break;
            }
        }
        return Ok(());
    }
    let cells = workbook.worksheet_range(sheet).map_err(damaged)?;
    let (top, left) = cells.start().unwrap_or_default();
    _ = cells
        .used_cells()
        .try_for_each(|(row, column, value)| found(top as usize + row, left as usize + column, value));
    Ok(())
}

/// Whether a number or a date stands under one of its own type near the top of the sheet. None if the sheet is empty.
pub fn is_table(workbook: &mut Workbook, sheet: &str) -> Result<Option<bool>, Problem> {
    const CELLS_SEARCHED: usize = 100_000;
    let (mut last, mut count, mut is_table) = (HashMap::new(), 0, false);
    for_each_cell(workbook, sheet, |row, column, value| {
        let is_value = if let Data::String(text) = value { is_value(text.as_bytes()) } else { true };
        let kind = std::mem::discriminant(value);
        is_table = is_value && last.insert(column, (row + 1, kind)) == Some((row, kind));
        count += 1;
        if is_table || count == CELLS_SEARCHED { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok((count > 0).then_some(is_table))
}

pub fn to_csv(workbook: &mut Workbook, sheet: &str, limit: usize) -> Result<Vec<u8>, Problem> {
    // For each row with cells: its number, where its text ends, and its last column.
    let (mut text, mut rows) = (Vec::new(), Vec::<(usize, usize, usize)>::new());
    let (mut width, mut is_in_order) = (0, true);
    let size = |text: &[u8], rows: &[(usize, usize, usize)], width: usize| {
        rows.len().saturating_mul(width).saturating_add(text.len() + rows.last().map_or(0, |it| it.0))
    };
    for_each_cell(workbook, sheet, |row, column, value| {
        let last = rows.last().map(|(row, _, column)| (*row, *column));
        (width, is_in_order) = (width.max(column + 1), last < Some((row, column)));
        let previous = rows.pop_if(|last| last.0 == row).map_or(0, |last| last.2);
        rows.push((row, text.len(), column));
        if !is_in_order || size(&text, &rows, width) > limit {
            return ControlFlow::Break(());
        }
        text.resize(text.len() + column - previous, b',');
        write_cell(value, &mut text);
        rows.last_mut().into_iter().for_each(|last| last.1 = text.len());
        ControlFlow::Continue(())
    })?;
    if !is_in_order {
        return Err(damaged("its cells are not in order"));
    }
    if size(&text, &rows, width) > limit {
        return Err(too_large());
    }
    // A sheet stores no empty cells, and a record needs them all.
    let (mut csv, mut start, mut line) = (Vec::with_capacity(text.len() + rows.len()), 0, 0);
    for (row, end, last) in rows {
        csv.resize(csv.len() + row - std::mem::replace(&mut line, row + 1), b'\n');
        csv.extend_from_slice(&text[std::mem::replace(&mut start, end)..end]);
        csv.resize(csv.len() + width - 1 - last, b',');
        csv.push(b'\n');
    }
    Ok(csv)
}

fn write_cell(value: &Data, out: &mut Vec<u8>) {
    match value {
        Data::Empty => {}
        Data::Int(value) => Value::Int(*value).print(out),
        Data::Float(value) if value.fract() == 0.0 && value.abs() <= LARGEST_EXACT as f64 => {
            Value::Int(*value as i64).print(out)
        }
        Data::Float(value) if value.is_finite() => Value::Float(*value).print(out),
        Data::Float(_) => {}
        Data::Bool(value) => Value::Bool(*value).print(out),
        Data::DateTime(time) => write_time(time, out),
        Data::DurationIso(text) if let Ok(length) = text.parse::<SignedDuration>() => {
            write_clock(length.as_secs_f64(), out)
        }
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => match text.trim() {
            // Without quotes, as in a CSV file that a spreadsheet saves, nothing is null.
            "" => {}
            text => _ = write!(out, "\"{}\"", text.replace('"', "\"\"")),
        },
        Data::Error(error) => _ = write!(out, "{error}"),
    }
}

/// Writes a date without its midnight, and a time of day without a date, so that the two can be joined.
fn write_time(time: &ExcelDateTime, out: &mut Vec<u8>) {
    if time.is_duration() || time.as_f64() < 1.0 {
        return write_clock(time.as_f64() * 86_400.0, out);
    }
    let (year, month, day, hour, minute, second, millisecond) = time.to_ymd_hms_milli();
    _ = write!(out, "{year:04}-{month:02}-{day:02}");
    let seconds = (u32::from(hour) * 60 + u32::from(minute)) * 60 + u32::from(second);
    if seconds > 0 || millisecond > 0 {
        out.push(b' ');
        write_clock(f64::from(seconds) + f64::from(millisecond) / 1000.0, out);
    }
}

fn write_clock(seconds: f64, out: &mut Vec<u8>) {
    let (sign, all) = (if seconds < 0.0 { "-" } else { "" }, (seconds.abs() * 1000.0).round() as u64);
    _ = write!(out, "{sign}{:02}:{:02}:{:02}", all / 3_600_000, all / 60_000 % 60, all / 1000 % 60);
    if all % 1000 != 0 {
        _ = write!(out, ".{:03}", all % 1000);
    }
}
