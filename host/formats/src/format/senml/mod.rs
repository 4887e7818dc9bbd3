//! SenML in JSON (RFC 8428): each record of a pack becomes a row, with the pack's base values applied.

mod record;

use std::ops::Range;

use contextor_model::time::wall_clock;
use contextor_model::wording::quoted_list;
use contextor_model::{Kind, Problem};

use self::record::{COLUMNS, Pack};
use super::grid::Grid;
use super::json::frame::Framing;
use super::json::path::Tree;
use super::json::scan::Scanner;
use super::json::split::elements;
use super::layout::{Binding, Cutter, Layout, Offer, Splitter, bind_inputs};
use super::piece::Part;
use crate::field::number::Decimal;
use crate::field::time::TimeReader;
use crate::field::{Flaw, Label, Rule, Selector};

pub struct Senml(pub Framing);

impl Layout for Senml {
    fn describe(&self) -> String {
        format!("SenML, {}", self.0.describe())
    }

    fn cutter(&self) -> Box<dyn Cutter> {
        self.0.cutter()
    }

    fn offers(&self, _: &[u8]) -> Vec<Offer> {
        COLUMNS.iter().map(|(name, _, kind)| Offer { kind: Some(*kind), ..Offer::named(*name) }).collect()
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

    fn decimal(&self) -> Option<Decimal> {
        Some(Decimal::Unknown)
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

    fn split(&self, part: Range<usize>, grid: &mut Grid) {
        self.packs(part, None, grid);
    }

    fn split_all(&self, parts: &[Part], grid: &mut Grid) {
        for part in parts {
            let arrival = TimeReader::default().read(part.label(&Label::Timestamp)).ok();
            self.packs(part.span.clone(), arrival, grid);
        }
    }
}

impl SenmlSplitter {
    /// A message without an `arrival`, such as the answer to a request, has just come.
    fn packs(&self, part: Range<usize>, arrival: Option<i64>, grid: &mut Grid) {
        // In a file, a relative time says nothing.
        let now = (self.framing == Framing::Message).then(|| arrival.unwrap_or_else(wall_clock));
        self.framing.for_each(grid.input, part, |span| {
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
        let records = Some(elements(span, grid)?).filter(|records| !records.is_empty()).ok_or(NO_PACK)?;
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
