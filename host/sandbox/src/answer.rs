//! Checks every length, offset and index in a plugin's answer, and converts the answer to Arrow columns.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, StringArray, TimestampNanosecondArray,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use contextor_model::Kind;
use contextor_model::plugin::{Answer, Emitted, EmittedTable, Failure, NO_TIME, Output, OutputTable};
use contextor_model::wording::excerpt;

use crate::contract::{timers, wire};
use crate::shape::{MAX_MESSAGE_LENGTH, require};

/// Fails if the answer postpones items, for calls in which nothing may be postponed.
pub fn whole(answer: Answer, items: usize) -> Result<Answer, String> {
    require(answer.finished() == items, "only rows can be postponed").map(|()| answer)
}

pub fn checked(answer: wire::Answer, outputs: &[Output], items: usize) -> Result<Answer, String> {
    let finished = items.saturating_sub(answer.postponed as usize);
    let has_begun_next = |emitted: &wire::Emitted| {
        emitted
            .causes
            .as_ref()
            .and_then(|causes| causes.last())
            .is_some_and(|last| *last as usize == finished)
    };
    let is_unfinished = finished < items && answer.outputs.iter().any(has_begun_next);
    require(answer.postponed == 0 || finished > 0 || is_unfinished, "it postpones every item")?;
    let items = finished + usize::from(is_unfinished);
    require(answer.outputs.len() == outputs.len(), "it has another number of outputs than it declared")?;
    let failed = answer.failures.iter().map(|failure| failure.item as usize);
    require(
        failed.chain([items]).is_sorted_by(|a, b| a < b),
        "its failures are out of order or out of range",
    )?;
    let failure =
        |wire::Failure { item, message }| Failure { item, message: excerpt(&message, MAX_MESSAGE_LENGTH) };
    let emitted = answer
        .outputs
        .into_iter()
        .zip(outputs)
        .map(|(emitted, output)| checked_output(emitted, output, items));
    Ok(Answer {
        handled: items,
        is_unfinished,
        outputs: emitted.collect::<Result<_, _>>()?,
        failures: answer.failures.into_iter().map(failure).collect(),
        pending: Vec::new(),
    })
}

pub fn checked_timed(timed: timers::TimedAnswer, outputs: &[Output], items: usize) -> Result<Answer, String> {
    let mut answer = checked(timed.answer, outputs, items)?;
    let items = answer.handled;
    require(timed.pending.len() == items, "`pending` must have one entry for each item")?;
    require(timed.fired.len() == outputs.len(), "`fired` must have one entry for each output")?;
    for (emitted, fired) in answer.outputs.iter_mut().zip(timed.fired) {
        let count = emitted.causes.as_ref().map_or(items, Vec::len);
        require(fired.is_empty() || fired.len() == count, "`fired` must have one entry for each row")?;
        emitted.fired = fired;
    }
    answer.pending = timed.pending;
    Ok(answer)
}

pub fn checked_wake(timed: timers::TimedAnswer, outputs: &[Output], items: usize) -> Result<Answer, String> {
    let answer = whole(checked_timed(timed, outputs, items)?, items)?;
    let is_all_fired = |emitted: &Emitted| {
        emitted.fired.iter().filter(|due| **due != NO_TIME).count()
            == emitted.causes.as_ref().map_or(items, Vec::len)
    };
    require(
        answer.outputs.iter().all(is_all_fired),
        "every row from `wake` must say when its timer was due",
    )?;
    require(answer.failures.is_empty(), "a timer cannot fail")?;
    Ok(answer)
}

fn checked_output(emitted: wire::Emitted, output: &Output, items: usize) -> Result<Emitted, String> {
    let wire::Emitted { causes, tables, ends } = emitted;
    if let Some(causes) = &causes {
        let in_range = causes.last().is_none_or(|last| (*last as usize) < items);
        require(in_range && causes.is_sorted(), "its causes are out of order or out of range")?;
    }
    let count = causes.as_ref().map_or(items, Vec::len);
    require(tables.len() == output.tables.len(), "it has another number of tables than it declared")?;
    require(
        ends.len() == if output.windowed { tables.len() } else { 0 },
        "`ends` does not match its tables",
    )?;
    let mut ends = ends.into_iter();
    let tables = tables.into_iter().zip(&output.tables).map(|(table, declared)| match ends.next() {
        None => checked_table(table, declared, count, Vec::new()),
        Some(ends) => {
            require(
                ends.len() == count && ends.is_sorted(),
                "its windows' ends are out of order or too few",
            )?;
            let rows = ends.last().map_or(0, |end| *end as usize);
            // Otherwise a table without columns could claim any number of rows at no cost.
            require(rows == table.times.len(), "each row in a window needs a time")?;
            checked_table(table, declared, rows, ends)
        }
    });
    Ok(Emitted { causes, fired: Vec::new(), tables: tables.collect::<Result<_, _>>()? })
}

fn checked_table(
    table: wire::TableResult,
    declared: &OutputTable,
    rows: usize,
    ends: Vec<u32>,
) -> Result<EmittedTable, String> {
    require(
        table.times.is_empty() || table.times.len() == rows,
        "it has another number of times than of rows",
    )?;
    let computed = || declared.fields.iter().filter(|field| field.carried.is_none());
    require(table.columns.len() == computed().count(), "it has another number of columns than it declared")?;
    let columns = table.columns.into_iter().zip(computed()).map(|(column, field)| {
        checked_column(column, field.kind, rows)
            .map_err(|violation| format!("field `{}`: {violation}", field.name))
    });
    Ok(EmittedTable { times: table.times, columns: columns.collect::<Result<_, _>>()?, ends })
}

fn checked_column(column: wire::ColumnResult, kind: Kind, rows: usize) -> Result<ArrayRef, String> {
    use wire::ValuesResult as Values;
    let length = match &column.values {
        Values::Text(spans) | Values::Bytes(spans) => spans.offsets.len().wrapping_sub(1),
        Values::Int(numbers) | Values::Time(numbers) => numbers.len(),
        Values::Float(numbers) => numbers.len(),
        Values::Bool(flags) => flags.len(),
    };
    require(length == rows, "it has another number of values than of rows")?;
    require(
        column.validity.is_empty() || column.validity.len() >= rows.div_ceil(8),
        "its validity is too short",
    )?;
    let nulls = (!column.validity.is_empty())
        .then(|| NullBuffer::new(BooleanBuffer::new(column.validity.into(), 0, rows)));
    Ok(match (kind, column.values) {
        (Kind::Int, Values::Int(numbers)) => Arc::new(Int64Array::new(numbers.into(), nulls)),
        (Kind::Time, Values::Time(times)) => Arc::new(TimestampNanosecondArray::new(times.into(), nulls)),
        (Kind::Float, Values::Float(numbers)) => Arc::new(Float64Array::new(numbers.into(), nulls)),
        (Kind::Bool, Values::Bool(flags)) => {
            Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, |row| flags[row] != 0), nulls))
        }
        (Kind::Text, Values::Text(spans)) => {
            let (offsets, bytes) = checked_spans(spans)?;
            Arc::new(StringArray::try_new(offsets, bytes, nulls).map_err(|_| "it is not UTF-8")?)
        }
        (Kind::Bytes, Values::Bytes(spans)) => {
            let (offsets, bytes) = checked_spans(spans)?;
            Arc::new(BinaryArray::try_new(offsets, bytes, nulls).map_err(|error| error.to_string())?)
        }
        _ => return Err(format!("it was declared {kind}, but is not")),
    })
}

fn checked_spans(spans: wire::SpansResult) -> Result<(OffsetBuffer<i32>, Buffer), String> {
    let fits = |last: &u32| *last as usize <= spans.bytes.len() && i32::try_from(*last).is_ok();
    require(
        spans.offsets.is_sorted() && spans.offsets.last().is_some_and(fits),
        "its offsets are out of order or range",
    )?;
    let offsets = ScalarBuffer::from(Buffer::from_vec(spans.offsets));
    Ok((OffsetBuffer::new(offsets), Buffer::from_vec(spans.bytes)))
}
