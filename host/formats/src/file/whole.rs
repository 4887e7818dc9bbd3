//! Finds a source's fields in the schemas of files that are read whole.

use std::io;
use std::path::{Path, PathBuf};

use contextor_model::wording::{plain_name, quoted_list};
use contextor_model::{Field, Kind, Problem, find_field};
use indexmap::IndexMap;

use super::inference::InferredFields;
use super::names::{unreadable, with_file_name};
use crate::decode::named::wider;
use crate::decode::whole_file::{OpenFile, WholeFileReader};
use crate::field::{Rule, Rules, Selector};

pub struct WholeFileDecoder {
    pub(super) name: &'static str,
    /// The format's title, such as `Parquet`.
    pub title: &'static str,
    pub(super) open: OpenFile,
    pub(super) rules: Rules,
}

impl WholeFileDecoder {
    pub fn open(&self, path: &Path) -> io::Result<WholeFileReader> {
        WholeFileReader::open(self.open, path)
    }

    /// Checks the declared fields against each file's schema, or infers the fields. `time` names the event time field.
    pub fn infer(&self, paths: &[PathBuf], time: Option<&str>) -> InferredFields {
        let rules = &self.rules;
        let mut columns: IndexMap<String, Option<Kind>> = IndexMap::new();
        for path in paths {
            let file = self.open(path).map_err(|error| vec![unreadable(path, &error)]);
            match file.and_then(|file| file.select(rules.declared.as_deref().unwrap_or(&rules.retyped))) {
                Ok(file) => file.columns().for_each(|(name, kind)| {
                    columns.entry(name).and_modify(|known| *known = wider(*known, kind)).or_insert(kind);
                }),
                Err(problems) => {
                    return InferredFields {
                        problems: with_file_name(path, problems),
                        ..InferredFields::default()
                    };
                }
            }
        }
        let (notes, format) = (vec![self.title.into()], Some(self.name.into()));
        if let Some(declared) = &rules.declared {
            return InferredFields {
                rules: Some(declared.clone()),
                notes,
                format,
                problems: doubtful_times(declared, &columns),
                ..InferredFields::default()
            };
        }
        let fields: Vec<Field> =
            columns.iter().filter_map(|(name, kind)| Some(Field::new(name, (*kind)?))).collect();
        let time = time.and_then(|time| find_field(&fields, time));
        let infer = |(at, Field { name, kind }): (usize, &Field)| match rules
            .retyping(name, |it| columns.contains_key(it))
        {
            Some(retyped) => rules.retyped[retyped].clone(),
            None => rules.inferred(name, if time == Some(at) { Kind::Time } else { *kind }),
        };
        let mut inferred: Vec<Rule> = fields.iter().enumerate().map(infer).collect();
        let added = rules.retyped.iter().filter(|rule| inferred.iter().all(|it| it.name != rule.name));
        inferred.extend(added.cloned().collect::<Vec<_>>());
        let left_out: Vec<&str> =
            columns.iter().filter(|(_, kind)| kind.is_none()).map(|(name, _)| name.as_str()).collect();
        let message = format!("no field can hold the type of {}", quoted_list(left_out.iter().copied()));
        let mut problems = match (inferred.is_empty(), left_out.is_empty()) {
            (true, _) => vec![Problem::error(message).cure("Give the file a column of plain values.")],
            (false, false) => vec![Problem::warning(message).cure("Name the other columns under `fields`.")],
            (false, true) => Vec::new(),
        };
        problems.extend(doubtful_times(&inferred, &columns));
        InferredFields { rules: Some(inferred), notes, problems, format, ..InferredFields::default() }
    }
}

/// Warns of times that are read from whole numbers. Planning reads no values, so it cannot tell dates such as 20240320
/// from counts since 1970.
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
            problem.cure(
                "Under `types` or `fields`, give it a `unit`, or for dates a `format` such as \"%Y%m%d\".",
            ),
        )
    };
    rules.iter().filter(is_doubtful).map(warning).collect()
}
