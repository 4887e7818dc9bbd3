//! Builds one answer from the answers to a request's slices.

use contextor_model::plugin::{Answer, Emitted, EmittedTable, Failure, Fault, NO_TIME};
use contextor_model::wording::grouped;

use crate::error::Result;

/// The most rows in one answer. `MAX_ANSWER_BYTES` is the most text that the host copies into those rows.
const MAX_ANSWER_ROWS: usize = 1 << 22;
const MAX_ANSWER_BYTES: usize = 512 << 20;

/// Gives, for an item of a request, the bytes of text that the host copies into every row that the item causes.
pub type Widths<'a> = &'a dyn Fn(usize) -> usize;

pub struct AnswerBuilder<'a> {
    widths: Widths<'a>,
    /// Each answer, with the index of its first item and, unless all were sent, the indices of the items that were.
    slices: Vec<(usize, Option<Vec<u32>>, Answer)>,
    failures: Vec<Failure>,
    pending: Vec<i64>,
    pub handled: usize,
    is_unfinished: bool,
    pub rows: usize,
}

/// Counts the rows on all outputs, those inside emitted windows included.
fn rows_in(answer: &Answer) -> usize {
    let nested = |emitted: &Emitted| {
        emitted.tables.iter().filter_map(|it| it.ends.last()).map(|end| *end as usize).sum::<usize>()
    };
    answer.outputs.iter().map(|it| it.causes.as_ref().map_or(answer.handled, Vec::len) + nested(it)).sum()
}

impl<'a> AnswerBuilder<'a> {
    pub fn new(widths: Widths<'a>) -> Self {
        let (slices, failures, pending) = Default::default();
        AnswerBuilder { widths, slices, failures, pending, handled: 0, is_unfinished: false, rows: 0 }
    }

    /// Refuses the answer for the next items if the host would make too many rows or too much text of it.
    pub fn check_size(&self, answer: Answer) -> Result<Answer, Fault> {
        let (rows, first, widths) = (rows_in(&answer), self.handled, self.widths);
        let causes = answer.outputs.iter().filter_map(|emitted| emitted.causes.as_deref());
        let bytes = causes
            .flat_map(|it| it.chunk_by(u32::eq))
            .map(|same| same.len() * widths(first + same[0] as usize));
        let is_too_large = rows > answer.handled * answer.outputs.len()
            && (rows > MAX_ANSWER_ROWS || bytes.sum::<usize>() > MAX_ANSWER_BYTES);
        let message =
            || format!("it made {} rows at once, which is more than the host takes", grouped(rows as u64));
        if is_too_large { Err(Fault::Failed(message())) } else { Ok(answer) }
    }

    pub fn add(&mut self, answer: Answer) {
        let handled = answer.handled;
        self.add_sparse(answer, None, handled);
    }

    /// Adds the answer for the next `items`, of which the plugin was given only those in `sent`.
    pub fn add_sparse(&mut self, mut answer: Answer, sent: Option<Vec<u32>>, items: usize) {
        let first = self.handled;
        self.is_unfinished = answer.is_unfinished;
        let renumbered =
            |Failure { item, message }| Failure { item: number(first, sent.as_deref(), item), message };
        self.failures.extend(answer.failures.drain(..).map(renumbered));
        self.pending.append(&mut answer.pending);
        (self.handled, self.rows) = (first + items, self.rows + rows_in(&answer));
        self.slices.push((first, sent, answer));
    }

    /// Adds an item that has no answer, with its timer if the request is timed.
    pub fn skip(&mut self, pending: Option<i64>) {
        self.pending.extend(pending);
        self.handled += 1;
    }

    /// Takes back the last item, so that the next answer is for the same item.
    pub fn reopen_last(&mut self) {
        self.pending.pop();
        self.handled -= 1;
    }

    pub fn fail(&mut self, item: usize, message: String) {
        self.failures.push(Failure { item: item as u32, message });
    }

    pub fn finish(self, outputs: usize) -> Result<Answer> {
        let AnswerBuilder { mut slices, mut failures, pending, handled, is_unfinished, .. } = self;
        failures.sort_by_key(|failure| failure.item);
        let outputs = match &mut slices[..] {
            [(0, None, only)] if only.handled == handled => std::mem::take(&mut only.outputs),
            _ => (0..outputs).map(|output| join(&slices, output)).collect::<Result<_>>()?,
        };
        Ok(Answer { handled, is_unfinished, outputs, failures, pending })
    }
}

fn number(first: usize, sent: Option<&[u32]>, item: u32) -> u32 {
    first as u32 + sent.map_or(item, |sent| sent[item as usize])
}

fn join(slices: &[(usize, Option<Vec<u32>>, Answer)], output: usize) -> Result<Emitted> {
    let (mut causes, mut fired, mut counts) = (Vec::new(), Vec::new(), Vec::new());
    for (first, sent, answer) in slices {
        let (emitted, before) = (&answer.outputs[output], causes.len());
        let own = emitted.causes.clone().unwrap_or_else(|| (0..answer.handled as u32).collect());
        causes.extend(own.into_iter().map(|item| number(*first, sent.as_deref(), item)));
        append_times(&mut fired, before, &emitted.fired);
        counts.push(causes.len() - before);
    }
    pad(&mut fired, causes.len());
    let table = |table: usize| {
        let chunks: Vec<&EmittedTable> =
            slices.iter().map(|(.., answer)| &answer.outputs[output].tables[table]).collect();
        let (mut times, mut ends, mut rows) = (Vec::new(), Vec::new(), 0);
        for (chunk, count) in chunks.iter().zip(&counts) {
            append_times(&mut times, rows, &chunk.times);
            ends.extend(chunk.ends.iter().map(|end| rows as u32 + end));
            rows += chunk.ends.last().map_or(*count, |end| *end as usize);
        }
        pad(&mut times, rows);
        let column = |at: usize| {
            arrow_select::concat::concat(&chunks.iter().map(|it| &*it.columns[at]).collect::<Vec<_>>())
        };
        Ok(EmittedTable {
            times,
            columns: (0..chunks[0].columns.len()).map(column).collect::<Result<_, _>>()?,
            ends,
        })
    };
    let tables = slices.first().map_or(0, |(.., answer)| answer.outputs[output].tables.len());
    Ok(Emitted { causes: Some(causes), fired, tables: (0..tables).map(table).collect::<Result<_>>()? })
}

/// An empty list of times means that no row has a time of its own.
fn append_times(all: &mut Vec<i64>, rows_before: usize, own: &[i64]) {
    if !own.is_empty() {
        all.resize(rows_before, NO_TIME);
        all.extend_from_slice(own);
    }
}

fn pad(times: &mut Vec<i64>, rows: usize) {
    if !times.is_empty() {
        times.resize(rows, NO_TIME);
    }
}
