//! Binary formats whose records are documents. Each record is turned into JSON, so paths and `each` work for them all.

use std::sync::Arc;

use contextor_model::wording::{plain_name, quoted_list};
use contextor_model::{Field, Kind, Problem};
use serde_json::Value as Json;

use super::each::Each;
use super::frame::Framing;
use super::path::Step;
use super::write::write_value;
use super::{JsonLayout, SourceSettings};
use crate::decode::decoder::{Cells, Decoder};
use crate::decode::layout::{Binding, Framer, Head, HeadSize, InputColumn, Layout, StreamFormat};
use crate::decode::raw::RawBatch;
use crate::decode::transcode::{Transcoder, transcode};
use crate::descriptor::{FormatDecoder, Selection};
use crate::field::print::Value;
use crate::field::{Flaw, Rule, Selector};
use crate::limits::{JSON_DEPTH, RECORD_BYTES};

pub const CUT_SHORT: Flaw = "it ends inside a record, so it was cut short";

/// In a schema's outline, the key that stands for every key of a map.
pub const ANY_KEY: &str = "\u{1}";

/// A transcoder that writes each record as lines of JSON.
pub trait Documents: Transcoder + 'static {
    fn describe(&self) -> String;

    /// Returns the length of the first record of a file, or None if the record is not complete yet. A record is never
    /// complete if damage hides its end, since to read on from a guess would give rows that were never written.
    fn first_length(&self, bytes: &[u8]) -> Option<usize>;

    /// Returns what [`Transcoder::first_record`] does for a record that cannot be read.
    fn rejected(&self, bytes: &[u8], reason: String) -> (usize, Result<(), String>) {
        match self.first_length(bytes) {
            Some(length) => (length, Err(reason)),
            None if reason == CUT_SHORT => (bytes.len(), Err(reason)),
            None => (bytes.len(), Err(format!("{reason}; nothing after it can be read"))),
        }
    }

    /// Returns the limit of a record's length.
    fn limit(&self) -> usize {
        RECORD_BYTES
    }

    /// If the format has a schema: a document with every path, and at each the name of its type, such as `"float"`. An
    /// array has one element, and a map has only [`ANY_KEY`].
    fn outline(&self) -> Option<Json> {
        None
    }
}

/// A format whose files are one record after another, with no header.
pub struct DocumentFormat<D> {
    pub of_files: Arc<D>,
    pub of_messages: Arc<D>,
    pub each: Option<Each>,
}

/// Returns the decoder of a format that frames its records alike in files and messages, and has JSON's settings.
pub fn schemaless(documents: impl Documents, selection: &Selection) -> Result<FormatDecoder, Problem> {
    let (each, documents) = (SourceSettings::each(selection)?, Arc::new(documents));
    Ok(FormatDecoder::stream(DocumentFormat { of_files: documents.clone(), of_messages: documents, each }))
}

impl<D: Documents> StreamFormat for DocumentFormat<D> {
    fn detect(&self, head: Head, _: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(DocumentLayout::new(self.of_files.clone(), self.each.clone(), head.text, 0)))
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(DocumentLayout::new(self.of_messages.clone(), self.each.clone(), &[], 0)))
    }

    fn min_head(&self) -> HeadSize {
        HeadSize::Nothing
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn has_keys(&self) -> bool {
        self.each.is_some()
    }
}

pub struct DocumentLayout<D> {
    documents: Arc<D>,
    json: JsonLayout,
    /// The columns of the schema, if there is one.
    columns: Option<Vec<InputColumn>>,
    preamble: usize,
}

impl<D: Documents> DocumentLayout<D> {
    /// The records begin at the offset `preamble` in `head`.
    pub fn new(documents: Arc<D>, each: Option<Each>, head: &[u8], preamble: usize) -> Self {
        let batch = |bytes: Vec<u8>| RawBatch::of_file(bytes.into(), "".into(), 1, None);
        let outline = documents.outline().map(|outline| batch(outline.to_string().into()));
        let first = match &outline {
            Some(outline) => outline.bytes.to_vec(),
            None => transcode(&*documents, &batch(head[preamble..].into())).bytes.to_vec(),
        };
        let json = JsonLayout::new(Framing::Lines, each, &first);
        DocumentLayout {
            columns: outline.map(|outline| typed_columns(&json, &outline)),
            documents,
            json,
            preamble,
        }
    }

    fn unknown_each(&self) -> Option<Problem> {
        let (each, Json::Object(members)) = (self.json.each.as_ref()?, self.documents.outline()?) else {
            return None;
        };
        let unknown = each.levels[0].iter().find_map(|steps| match steps.first()? {
            Step::Key(name) if !members.contains_key(name) && !members.contains_key(ANY_KEY) => Some(name),
            _ => None,
        })?;
        let names = || members.keys().map(String::as_str);
        let problem =
            Problem::error(format!("the schema has no `{unknown}` for `each`, but {}", quoted_list(names())));
        Some(problem.suggest(unknown, names(), "Name one of those.").at(["format"]))
    }

    /// With a schema, a path that cannot exist is an error, as a missing column is.
    fn unknown_path(&self, rule: &Rule) -> Option<Problem> {
        let names = || self.columns.iter().flatten().map(|column| column.name.as_str());
        let leads_to =
            |outer: &str, inner: &str| inner.strip_prefix(outer).is_some_and(|it| it.starts_with(['.', '[']));
        let is_known = |path: &str| {
            let is_elsewhere = path.starts_with('$') || self.json.each.is_some() && path.contains(['.', '[']);
            is_elsewhere
                || names()
                    .any(|it| plain_name(it) == plain_name(path) || leads_to(it, path) || leads_to(path, it))
        };
        let unknown = |from: Selector| {
            if let Selector::Name(path) = from { Some(path).filter(|it| !is_known(it)) } else { None }
        };
        self.columns.as_ref().filter(|_| !rule.inferred && rule.default.is_none())?;
        let path = rule.selectors().into_iter().find_map(unknown)?;
        let problem = Problem::error(format!("the schema has no `{path}`, but {}", quoted_list(names())));
        Some(rule.blame(problem.suggest(&path, names(), "Name one of those with `from`.")))
    }
}

/// Reads the outline as if it were a record, so that each column's value is the name of its type. An array or a map
/// that is not under `each` is a column of JSON text.
fn typed_columns(json: &JsonLayout, outline: &RawBatch) -> Vec<InputColumn> {
    let up_to_map =
        |name: String| name.split(ANY_KEY).next().unwrap_or_default().trim_end_matches('.').to_owned();
    let mut names: Vec<String> =
        json.columns(outline).into_iter().map(|column| up_to_map(column.name)).collect();
    names.dedup();
    let rules = names.iter().map(|name| Rule { inferred: true, ..Rule::plain(Field::new(name, Kind::Text)) });
    let Ok(decoder) = Decoder::new(json, rules.collect()) else { return Vec::new() };
    let (grid, cells) = decoder.split(outline);
    let column = |(name, cells): (String, &Cells)| {
        let text = (grid.rows() > 0).then(|| String::from_utf8_lossy(cells.get(&grid, 0).text));
        let kind = serde_json::from_value(text.unwrap_or_default().into()).unwrap_or(Kind::Text);
        InputColumn { kind: Some(kind), ..InputColumn::named(name) }
    };
    names.into_iter().zip(&cells).map(column).collect()
}

impl<D: Documents> Layout for DocumentLayout<D> {
    fn describe(&self) -> String {
        self.documents.describe()
    }

    fn preamble(&self) -> usize {
        self.preamble
    }

    fn framer(&self) -> Box<dyn Framer> {
        Box::new(DocumentFramer(self.documents.clone()))
    }

    fn transcoder(&self) -> Option<Arc<dyn Transcoder>> {
        Some(self.documents.clone())
    }

    fn columns(&self, records: &RawBatch) -> Vec<InputColumn> {
        self.columns.clone().unwrap_or_else(|| self.json.columns(records))
    }

    fn is_sparse(&self) -> bool {
        self.columns.is_none()
    }

    fn density(&self, records: &RawBatch) -> Option<(usize, usize)> {
        self.is_sparse().then(|| self.json.density(records)).flatten()
    }

    fn max_absent_cells(&self, fields: usize) -> usize {
        fields
    }

    fn bind(&self, rules: &[Rule]) -> Result<Binding, Vec<Problem>> {
        let unknown = rules.iter().filter_map(|rule| self.unknown_path(rule));
        let problems: Vec<Problem> = self.unknown_each().map_or_else(|| unknown.collect(), |it| vec![it]);
        if problems.is_empty() { self.json.bind(rules) } else { Err(problems) }
    }

    /// A schema gives the types, and says that a map is one column.
    fn quotes_text(&self) -> bool {
        self.columns.is_none()
    }
}

struct DocumentFramer<D>(Arc<D>);

impl<D: Documents> Framer for DocumentFramer<D> {
    fn cut(&mut self, pending: &[u8]) -> usize {
        // Records are far larger as JSON, and may be compressed too.
        const BATCH_BYTES: usize = 32 << 10;
        let mut cut = 0;
        while cut < BATCH_BYTES.min(pending.len())
            && let Some(length) = self.0.first_length(&pending[cut..])
        {
            cut += length.max(1);
        }
        cut
    }

    fn last_cut(&mut self, pending: &[u8]) -> (usize, Option<Flaw>) {
        (Some(self.cut(pending)).filter(|cut| *cut > 0).unwrap_or(pending.len()), None)
    }

    fn document_limit(&self) -> Option<usize> {
        Some(self.0.limit())
    }
}

/// Goes through the decimal digits, so that 21.3 does not become 21.299999237060547.
pub fn write_single(value: f32, out: &mut Vec<u8>) {
    write_double(ryu::Buffer::new().format(value).parse().unwrap_or(f64::NAN), out);
}

pub fn write_double(value: f64, out: &mut Vec<u8>) {
    write_value(value.is_finite().then_some(Value::Float(value)), out);
}

pub fn write_time(nanoseconds: i128, out: &mut Vec<u8>) -> Result<(), String> {
    let time =
        i64::try_from(nanoseconds).map_err(|_| format!("a time {}", crate::field::time::OUT_OF_RANGE))?;
    write_value(Some(Value::Time(time)), out);
    Ok(())
}

/// Writes an array, or an object. `next` writes an item, or a key and then its value, and returns false at the end.
pub fn write_sequence(
    is_map: bool,
    depth: usize,
    out: &mut Vec<u8>,
    mut next: impl FnMut(&mut Vec<u8>) -> Result<bool, String>,
) -> Result<(), String> {
    if depth >= JSON_DEPTH {
        return Err(format!("it is nested deeper than the limit of {JSON_DEPTH}"));
    }
    out.push(if is_map { b'{' } else { b'[' });
    loop {
        let start = out.len();
        if !next(out)? {
            break;
        }
        if is_map {
            match out[start] {
                b'"' => {}
                b'{' | b'[' => return Err("a map has an array or another map as a key".into()),
                // A number is a key in its decimal digits.
                _ => {
                    out.insert(start, b'"');
                    out.push(b'"');
                }
            }
            out.push(b':');
            next(out)?.then_some(()).ok_or("a map ends after a key")?;
        }
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(if is_map { b'}' } else { b']' });
    Ok(())
}
