//! Plans and reads Parquet files.

use std::path::PathBuf;
use std::sync::Arc;

use contextor_model::connector::{Error, Offset};
use contextor_model::wording::{plain_name, quoted_list};
use contextor_model::{Kind, Problem};
use indexmap::IndexMap;

use super::look::{Look, naming};
use super::progress::{Start, Sum, replaced};
use super::run::{Job, Outlet, cannot_read, journal_of, refusal};
use crate::file::chunker::Position;
use crate::file::place::{Place, unreadable};
use contextor_formats::field::{Rule, Rules, Selector};
use contextor_formats::format::parquet::ParquetFile;

pub fn look(paths: &[PathBuf], rules: &Rules, time: Option<&str>) -> Look {
    let mut columns: IndexMap<String, Option<Kind>> = IndexMap::new();
    for path in paths {
        let file = ParquetFile::open(path).map_err(|error| vec![unreadable(path, &error)]);
        match file.and_then(|file| file.bind(rules.declared.as_deref().unwrap_or_default()).map(|_| file)) {
            Ok(file) => file.columns().for_each(|(name, kind)| {
                columns.entry(name).and_modify(|known| *known = wider(*known, kind)).or_insert(kind);
            }),
            Err(problems) => return Look { problems: naming(path, problems), ..Look::default() },
        }
    }
    let notes = vec!["Parquet".into()];
    if let Some(declared) = &rules.declared {
        return Look { rules: Some(declared.clone()), notes, problems: doubtful_times(declared, &columns) };
    }
    let infer = |(name, kind): (&String, &Option<Kind>)| {
        kind.map(|kind| rules.inferred(name, if time == Some(name) { Kind::Time } else { kind }))
    };
    let inferred: Vec<Rule> = columns.iter().filter_map(infer).collect();
    let left_out: Vec<&str> =
        columns.iter().filter(|(_, kind)| kind.is_none()).map(|(name, _)| name.as_str()).collect();
    let message = format!("no field can hold the type of {}", quoted_list(left_out.iter().copied()));
    let mut problems = match (inferred.is_empty(), left_out.is_empty()) {
        (true, _) => vec![Problem::error(message).cure("Give the file a column of plain values.")],
        (false, false) => vec![Problem::warning(message).cure("Name the other columns under `fields`.")],
        (false, true) => Vec::new(),
    };
    problems.extend(doubtful_times(&inferred, &columns));
    Look { rules: Some(inferred), notes, problems }
}

/// Planning reads no values, so it cannot tell dates such as 20240320 from counts since 1970.
fn doubtful_times(rules: &[Rule], columns: &IndexMap<String, Option<Kind>>) -> Vec<Problem> {
    let holds_ints = |name: &str| {
        columns
            .iter()
            .any(|(column, kind)| *kind == Some(Kind::Int) && plain_name(column) == plain_name(name))
    };
    let is_doubtful = |rule: &&Rule| {
        let is_unsaid = rule.kind == Kind::Time && rule.time.unit.is_none() && rule.time.format.is_none();
        is_unsaid && matches!(&rule.selectors()[..], [Selector::Name(name)] if holds_ints(name))
    };
    let warning = |rule: &Rule| {
        let problem =
            Problem::warning(format!("the whole numbers in `{}` are read as counts since 1970", rule.name));
        rule.blame(
            problem.cure("Under `fields`, give it a `unit`, or for dates a `format` such as \"%Y%m%d\"."),
        )
    };
    rules.iter().filter(is_doubtful).map(warning).collect()
}

/// A type for a column on which two files disagree.
fn wider(a: Option<Kind>, b: Option<Kind>) -> Option<Kind> {
    Some(match (a?, b?) {
        (a, b) if a == b => a,
        (Kind::Int | Kind::Float, Kind::Int | Kind::Float) => Kind::Float,
        _ => Kind::Text,
    })
}

pub struct ParquetJob {
    pub place: Arc<Place>,
    pub rules: Vec<Rule>,
}

impl Job for ParquetJob {
    fn read(&self, outlet: &Outlet, offset: Option<&Offset>) -> Result<(), Error> {
        let Place::Files { paths, .. } = &*self.place else { return Ok(()) };
        let mut journal = journal_of(&self.place, offset)?;
        for (number, path) in paths.iter().enumerate() {
            let first = match journal.start_of(number, path)? {
                Start::Done => continue,
                Start::Replaced => return Err(replaced(path)),
                Start::Beginning => 0,
                Start::At(position) => position.rows_before(),
            };
            let failed = |cause| cannot_read(path, cause);
            journal.open(path);
            let (file, whole) =
                (ParquetFile::open(path).map_err(failed)?, Sum::of_start(path, u64::MAX).map_err(failed)?);
            let inputs = file.bind(&self.rules).map_err(|problems| refusal(path, problems))?;
            let mut chunks =
                file.chunks(&self.rules, inputs, self.place.name_of(path), first).map_err(failed)?.peekable();
            while let Some(read) = chunks.next() {
                let (chunk, rows) = read.map_err(failed)?;
                let offset = journal.offset(whole, Position::after_rows(rows), chunks.peek().is_none());
                if outlet.blocking_send(chunk.up_to(offset)).is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
