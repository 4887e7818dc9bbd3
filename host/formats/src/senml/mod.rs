//! SenML in JSON (RFC 8428): each record of a pack becomes a row, with the pack's base values applied.

mod record;

use std::ops::Range;

use contextor_model::time::wall_clock;
use contextor_model::wording::quoted_list;
use contextor_model::{Kind, Problem};

use self::record::{COLUMNS, Pack};
use crate::decode::grid::Grid;
use crate::decode::layout::{
    Binding, Framer, Head, InputColumn, Layout, Splitter, StreamFormat, bind_inputs,
};
use crate::decode::raw::{RawBatch, Segment};
use crate::descriptor::{Format, FormatDecoder, FormatSettings, Support};
use crate::field::time::TimeReader;
use crate::field::{Flaw, Label, Rule, Selector};
use crate::json::each::items;
use crate::json::frame::Framing;
use crate::json::path::Tree;
use crate::json::scan::Scanner;

pub const FORMAT: Format = Format {
    name: "senml",
    title: "SenML",
    source: Some(Support {
        settings: FormatSettings::NONE,
        extensions: &["senml"],
        build: |_| Ok(FormatDecoder::stream(SenmlFormat)),
    }),
    sink: None,
};

struct SenmlFormat;

impl StreamFormat for SenmlFormat {
    fn detect(&self, head: Head, _: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(SenmlLayout(Framing::detect(head, true))))
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(SenmlLayout(Framing::Message)))
    }

    fn has_relative_times(&self) -> bool {
        true
    }
}

struct SenmlLayout(Framing);

impl Layout for SenmlLayout {
    fn describe(&self) -> String {
        format!("SenML, {}", self.0.describe())
    }

    fn framer(&self) -> Box<dyn Framer> {
        self.0.framer()
    }

    fn columns(&self, _: &RawBatch) -> Vec<InputColumn> {
        COLUMNS
            .iter()
            .map(|(name, _, kind)| InputColumn { kind: Some(*kind), ..InputColumn::named(*name) })
            .collect()
    }

    fn bind(&self, rules: &[Rule]) -> Result<Binding, Vec<Problem>> {
        let inputs = bind_inputs(rules, |_, selector| {
            let wanted = if let Selector::Name(name) = selector { name.as_str() } else { "" };
            let column =
                COLUMNS.iter().position(|(name, label, _): &(_, _, Kind)| [*name, *label].contains(&wanted));
            let names = || COLUMNS.iter().map(|(name, ..)| *name);
            column.map(Some).ok_or_else(|| {
                Problem::error(format!("SenML has only {}", quoted_list(names()))).suggest(
                    wanted,
                    names(),
                    "Name one of those with `from`.",
                )
            })
        })?;
        Ok(Binding {
            splitter: Box::new(SenmlSplitter { framing: self.0, labels: record::labels() }),
            inputs,
        })
    }
}

struct SenmlSplitter {
    framing: Framing,
    labels: Tree,
}

impl Splitter for SenmlSplitter {
    fn width(&self) -> usize {
        COLUMNS.len()
    }

    fn split(&self, segment: &Segment, grid: &mut Grid) {
        let arrival = TimeReader::default().read(segment.label(&Label::Timestamp)).ok();
        self.packs(segment.span.clone(), arrival, grid);
    }
}

impl SenmlSplitter {
    /// Adds the packs of one segment. A message without an `arrival`, such as the answer to a request, counts as
    /// arriving now.
    fn packs(&self, segment: Range<usize>, arrival: Option<i64>, grid: &mut Grid) {
        // In a file, there is nothing for a relative time to count from.
        let now = (self.framing == Framing::Message).then(|| arrival.unwrap_or_else(wall_clock));
        self.framing.for_each(grid.input, segment, |span| {
            if let Err(flaw) = self.pack(span.clone(), now, grid) {
                grid.fault(span, flaw);
            }
        });
    }

    fn pack(&self, span: Range<usize>, now: Option<i64>, grid: &mut Grid) -> Result<(), Flaw> {
        const NO_PACK: Flaw = "it is not a SenML pack, which is an array of records";
        if Scanner::new(grid.input, span.clone()).peek() != Some(b'[') {
            return Err(NO_PACK);
        }
        let size = span.len();
        let records = Some(items(grid.input, span)?).filter(|records| !records.is_empty()).ok_or(NO_PACK)?;
        grid.check_room(records.len())?;
        grid.allow_repeating(record::repeated_bytes(&records, size, grid.input), size)?;
        let mut pack = Pack::new(&self.labels, now);
        for record in records {
            if let Err(flaw) = pack.add(record.clone(), grid) {
                grid.fault(record, flaw);
            }
        }
        Ok(())
    }
}
