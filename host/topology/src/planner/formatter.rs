//! Inserts a formatter wherever a stream has another family than its reader needs.

use contextor_model::Problem;
use contextor_model::plan::StreamId;
use contextor_model::plugin::{Description, ROW_FAMILY, Role, WINDOW_FAMILY};
use contextor_model::wording::quoted_list;

use super::graph::DeclaredPart;
use super::node::{ConfiguredPlugin, NodeSettings};
use super::{Outputs, Planner};
use crate::spec::PluginSpec;

const PATH: [&str; 1] = ["formatter"];

/// The formatter that a part names, if any.
pub struct FormatterChoice {
    named: Option<ConfiguredPlugin>,
    used: bool,
}

impl Planner<'_> {
    pub(super) fn formatting(
        &mut self,
        part: &DeclaredPart,
        spec: Option<&PluginSpec>,
    ) -> Option<FormatterChoice> {
        let named = match spec {
            Some(spec) => Some(self.configure(part, spec.plugin(), &PATH.map(String::from))?),
            None => None,
        };
        Some(FormatterChoice { named, used: false })
    }

    pub(super) fn warn_if_unused(&mut self, part: &DeclaredPart, formatting: &FormatterChoice) {
        if formatting.named.is_some() && !formatting.used {
            let warning = Problem::warning(format!(
                "`{}` needs no formatter: its inputs have the right family",
                part.name()
            ));
            self.report(part, warning.cure("Leave it out.").at(PATH));
        }
    }

    /// Returns the inputs as streams of the family `to`, with formatters inserted where they are needed.
    pub(super) fn converted(
        &mut self,
        part: &DeclaredPart,
        inputs: &[StreamId],
        to: &str,
        formatting: &mut FormatterChoice,
    ) -> Option<Vec<StreamId>> {
        let convert = |input: &StreamId| {
            let stream = self.plan.streams[*input].clone();
            if stream.family == to {
                return Some(*input);
            }
            let formatter =
                self.formatter_for(part, &format!("`{}`", stream.name), &stream.family, to, formatting)?;
            let settings = NodeSettings { inputs: vec![*input], key: stream.key, ..NodeSettings::default() };
            let output = self.insert(part, &formatter, settings)?[0].1[0];
            // A plugin that names fields after its inputs should see the name that the user wrote.
            let name = self.alias_of(part, *input).unwrap_or(stream.name);
            if let [only] = &mut self.plan.streams[output].tables[..] {
                only.name = name;
            }
            Some(output)
        };
        inputs.iter().map(convert).collect()
    }

    pub(super) fn insert(
        &mut self,
        part: &DeclaredPart,
        formatter: &ConfiguredPlugin,
        settings: NodeSettings,
    ) -> Option<Outputs> {
        let plain = format!("{}/{}", part.name(), formatter.plugin.description().name);
        let mut names = [plain.clone()].into_iter().chain((2..).map(|number| format!("{plain}{number}")));
        let name = names.find(|name| self.plan.parts.iter().all(|part| part.name() != name))?;
        self.add_node(part, &name, formatter, settings)
    }

    /// Picks the formatter between two families. `origin` is what messages call the producer of `from`.
    pub(super) fn formatter_for(
        &mut self,
        part: &DeclaredPart,
        origin: &str,
        from: &str,
        to: &str,
        formatting: &mut FormatterChoice,
    ) -> Option<ConfiguredPlugin> {
        let converts =
            |description: &Description| description.input_family == from && description.output_family == to;
        let need = format!("{} needs the `{to}` family, but {origin} gives `{from}`", part.title());
        if let Some(named) = &formatting.named {
            let Description { name, input_family, output_family, .. } = named.plugin.description();
            if converts(named.plugin.description()) {
                formatting.used = true;
                return Some(named.clone());
            }
            let problem =
                Problem::error(format!("{need}, and `{name}` turns `{input_family}` into `{output_family}`"));
            return self.refuse(
                part,
                problem.cure("Name another formatter, or leave the choice to the planner.").at(PATH),
            );
        }
        let mut candidates = self.context.plugins.formatters();
        candidates.retain(|plugin| converts(plugin.description()));
        let defaults: Vec<_> =
            candidates.iter().filter(|plugin| plugin.description().role == Role::DefaultFormatter).collect();
        let problem = match (&candidates[..], &defaults[..]) {
            ([only], _) | (_, &[only]) => {
                return self.with_parameters(part, only.clone(), &PATH.map(String::from));
            }
            ([], _) if from == ROW_FAMILY && to == WINDOW_FAMILY => {
                Problem::error(format!("{} works on windows, but has no `window`", part.title()))
                    .cure("Add one, such as `window: { size: 1h }` or `window: { count: 100 }`.")
                    .at(["use"])
            }
            ([], _) => Problem::error(format!("{need}, and no formatter turns one into the other"))
                .cure(format!(
                    "Put a node between them whose plugin gives `{to}` (`contextor plugins` shows families), \
                     or add a formatter from `{from}` to `{to}` with `--plugins DIR`."
                ))
                .at(["from"]),
            _ => {
                let names = quoted_list(candidates.iter().map(|plugin| plugin.description().name.as_str()));
                Problem::error(format!("{need}, and several formatters would do"))
                    .cure(format!("Pick one of {names} with `formatter`."))
                    .at(["from"])
            }
        };
        self.refuse(part, problem)
    }
}
