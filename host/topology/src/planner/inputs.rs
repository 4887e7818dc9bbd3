//! Resolves a part's inputs to streams, and checks that their fields and keys agree.

use contextor_model::plan::{Stream, StreamId};
use contextor_model::plugin::TableSchema;
use contextor_model::wording::quoted_list;
use contextor_model::{Field, Problem, find_field, index_of};

use super::Planner;
use super::graph::{DeclaredPart, Reference, stream_name};

/// Makes an error such as "`drift` reads field `valeu`, but `readings` has `id`, `value`".
pub fn unknown_field(reader: &str, name: &str, tables: &[&TableSchema]) -> Problem {
    let names = |table: &TableSchema| quoted_list(table.fields.iter().map(|field| field.name.as_str()));
    let lacking = || tables.iter().filter(|table| index_of(&table.fields, name).is_none());
    let has: Vec<String> = lacking().map(|table| format!("`{}` has {}", table.name, names(table))).collect();
    let known = lacking().flat_map(|table| &table.fields).map(|field| field.name.as_str());
    Problem::error(format!("{reader} field `{name}`, but {}", has.join(" and "))).suggest(
        name,
        known,
        "Name one of those, or add the field upstream.",
    )
}

fn key_text(key: &[Field]) -> String {
    match key {
        [] => "has no key".into(),
        _ => format!(
            "is keyed by {}",
            key.iter().map(|field| format!("`{field}`")).collect::<Vec<_>>().join(", ")
        ),
    }
}

/// Returns the name of the field that `name` means, which may differ from it in case. An unknown name stays as it is.
pub fn spelled_as_in(fields: &[Field], name: String) -> String {
    find_field(fields, &name).map_or(name, |at| fields[at].name.clone())
}

impl Planner<'_> {
    pub(super) fn inputs_of(&mut self, part: &DeclaredPart) -> Option<Vec<StreamId>> {
        let resolved: Vec<_> = part.inputs.iter().map(|input| self.resolve(part, input.as_ref()?)).collect();
        let streams: Vec<StreamId> = resolved.into_iter().collect::<Option<Vec<_>>>()?.concat();
        match (0..streams.len()).find(|index| streams[..*index].contains(&streams[*index])) {
            Some(twice) => {
                let message =
                    format!("`{}` reads `{}` twice", part.name(), self.plan.streams[streams[twice]].name);
                self.refuse(part, Problem::error(message).cure("Name it once.").at(["from"]))
            }
            None => Some(streams),
        }
    }

    pub(super) fn resolve(&mut self, part: &DeclaredPart, input: &Reference) -> Option<Vec<StreamId>> {
        let outputs = self.outputs.get(&input.part)?;
        if let Some((_, streams)) = outputs.iter().find(|(name, _)| name == input.output) {
            return Some(streams.clone());
        }
        let producer = &self.graph.parts[input.part];
        let spelled = |output: &str| stream_name(producer.name(), output);
        let (wanted, offered) = (spelled(input.output), outputs.iter().map(|(name, _)| name.as_str()));
        let listed: Vec<String> = offered.clone().map(spelled).collect();
        let listed = format!("It has {}.", quoted_list(listed.iter().map(String::as_str)));
        let problem = Problem::error(format!(
            "`{}` reads `{wanted}`, but {} has no such output",
            part.name(),
            producer.title()
        ));
        self.diagnostics
            .add(&input.span, problem.suggest(input.output, offered.filter(|name| !name.is_empty()), listed));
        None
    }

    /// Returns the name that the user wrote for an input, if expanding a flow has changed it. A plugin that names
    /// fields after its inputs should see that name.
    pub(super) fn alias_of(&self, part: &DeclaredPart, stream: StreamId) -> Option<String> {
        let leads_to_it = |input: &&Reference| {
            let mut outputs = self.outputs.get(&input.part).into_iter().flatten();
            input.output != "input"
                && outputs.any(|(name, streams)| name == input.output && *streams == [stream])
        };
        part.inputs.iter().flatten().find(leads_to_it)?.alias.map(String::from)
    }

    fn streams(&self, inputs: &[StreamId]) -> Vec<Stream> {
        inputs.iter().map(|input| self.plan.streams[*input].clone()).collect()
    }

    /// Inputs that become one stream need the same fields, in any order.
    pub(super) fn check_same_fields(&mut self, part: &DeclaredPart, inputs: &[StreamId]) -> Option<()> {
        let streams = self.streams(inputs);
        let first = &streams[0];
        for other in &streams[1..] {
            let lacks = |has: &Stream, lacks: &Stream| {
                let field = has.fields().iter().find(|field| !lacks.fields().contains(field))?;
                Some(format!("`{}` has `{field}` and `{}` does not", has.name, lacks.name))
            };
            let same_tables = first
                .tables
                .iter()
                .map(|table| &table.fields)
                .eq(other.tables.iter().map(|table| &table.fields));
            let difference = lacks(first, other).or_else(|| lacks(other, first)).or_else(|| {
                (!first.is_rows() && !same_tables)
                    .then(|| format!("the windows of `{}` and `{}` differ", first.name, other.name))
            });
            if let Some(difference) = difference {
                let problem = Problem::error(format!(
                    "`{}` needs inputs with the same fields, but {difference}",
                    part.name()
                ));
                let cure =
                    "Make them alike with `select` or `compute`, or fuse them with `merge` or `latest`.";
                return self.refuse(part, problem.cure(cure).at(["from"]));
            }
        }
        Some(())
    }

    /// Returns the node's key: the fields that it has `picked`, or else the key that all its inputs share.
    pub(super) fn key_of(
        &mut self,
        part: &DeclaredPart,
        inputs: &[StreamId],
        picked: Option<&[String]>,
    ) -> Option<Vec<Field>> {
        let streams = self.streams(inputs);
        let keys = streams.iter().map(|stream| match picked {
            None => Some(stream.key.clone()),
            Some(_) if !stream.is_rows() => {
                let problem = Problem::error(format!(
                    "`{}` is a stream of windows, whose key cannot change",
                    stream.name
                ));
                self.refuse(
                    part,
                    problem.cure("Set `key` before the window, or on a node after this one.").at(["key"]),
                )
            }
            Some(names) => self
                .key_fields(part, names, &stream.tables[0])
                .map(|key| key.into_iter().map(|at| stream.fields()[at].clone()).collect()),
        });
        let keys: Vec<Vec<Field>> = keys.collect::<Vec<_>>().into_iter().collect::<Option<_>>()?;
        match keys.iter().position(|key| *key != keys[0]) {
            None => keys.into_iter().next(),
            Some(other) => {
                let (first, second) = (&streams[0].name, &streams[other].name);
                let message = format!(
                    "the keys of `{}`'s inputs disagree: `{first}` {} and `{second}` {}",
                    part.name(),
                    key_text(&keys[0]),
                    key_text(&keys[other])
                );
                let cure = "Give this node a `key` that all its inputs have, of one type, or `key: []` for none. \
                            `select` can rename a key.";
                self.refuse(part, Problem::error(message).cure(cure).at(["from"]))
            }
        }
    }

    /// Returns the indices of the fields that `key` names.
    pub(super) fn key_fields(
        &mut self,
        part: &DeclaredPart,
        names: &[String],
        table: &TableSchema,
    ) -> Option<Vec<usize>> {
        let positions = names.iter().enumerate().map(|(index, name)| {
            let problem = match find_field(&table.fields, name) {
                found @ Some(_)
                    if names[..index].iter().any(|other| find_field(&table.fields, other) == found) =>
                {
                    Problem::error(format!("the key names `{name}` twice"))
                }
                Some(position) => return Some(position),
                None => unknown_field(&format!("`{}` is keyed by", part.name()), name, &[table]),
            };
            self.refuse(part, problem.at(["key", &index.to_string()]))
        });
        positions.collect::<Vec<_>>().into_iter().collect()
    }
}
