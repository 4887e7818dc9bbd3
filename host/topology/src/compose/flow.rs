//! A flow's definition, and the binding of its parameters and inputs in one use.

use std::collections::HashMap;

use contextor_model::Problem;
use contextor_model::wording::{closest, counted, excerpt, quoted_list};

use super::Composer;
use super::edge::is_by_name;
use super::spec::{FlowSpec, ParameterSpec};
use crate::document::Span;
use crate::yaml::{Content, Entry, Node, truth};

const MAX_PARAMETERS: usize = 100;
const MAX_INPUTS: usize = 100;

/// Edges, under the name of an input or an output.
pub type Ports = Vec<(String, Vec<Node>)>;

pub struct Flow {
    /// The flow's key under `flows`, or its file's name.
    pub name: String,
    pub body: Node,
    pub inputs: Vec<String>,
}

impl Composer<'_> {
    /// Checks the form of a flow's definition. The settings of its parts can only be checked where the flow is used.
    pub(super) fn flow(&mut self, name: String, body: Node, span: &Span) -> Option<Flow> {
        let mut is_valid = self.conforms::<FlowSpec>(&body, span, &format!("flow `{name}`"));
        for Entry { key, key_span, value } in body.entries_under("parameters") {
            is_valid &= value.entries().is_empty()
                || self.conforms::<ParameterSpec>(value, key_span, &format!("parameter `{key}`"));
        }
        is_valid.then_some(())?;
        let has_outputs = body.entry("outputs").is_some_and(|outputs| !outputs.value.is_null());
        if !has_outputs && body.entries_under("sinks").is_empty() {
            let problem = Problem::error(format!("flow `{name}` needs `outputs`, or a sink"));
            return self.refuse(span, problem.cure("Name the node that gives its result: `outputs: NODE`."));
        }
        for (key, max) in [("parameters", MAX_PARAMETERS), ("inputs", MAX_INPUTS)] {
            if let Some(list) =
                body.entry(key).filter(|it| it.value.entries().len().max(it.value.items().len()) > max)
            {
                return self
                    .refuse(&list.key_span, Problem::error(format!("a flow has at most {max} {key}")));
            }
        }
        let mut inputs: Vec<String> = Vec::new();
        for item in body.entry("inputs").map_or(&[][..], |inputs| inputs.value.items()) {
            let input = item.scalar().map_or("", |name| &name.text);
            if ["", "node"].contains(&input) || input.contains('.') || inputs.iter().any(|it| it == input) {
                let problem = Problem::error(format!("`{input}` cannot be the name of this input"));
                return self
                    .refuse(&item.span, problem.cure("Name each once, without dots, and not `node`."));
            }
            inputs.push(input.into());
        }
        if inputs.is_empty() {
            inputs.push("input".into());
        }
        Some(Flow { name, body, inputs })
    }

    /// Fills `body`, a copy of the flow's, with the parameters that `user` gives.
    pub(super) fn fill_flow(&mut self, flow: &Flow, body: &mut Node, user: &Entry) {
        let (declared, given) = (body.entries_under("parameters"), user.value.entries_under("with"));
        let given_by_name: HashMap<&str, &Node> = given.iter().map(|it| (&*it.key, &it.value)).collect();
        let explained = self.check_parameter_names(flow, user);
        for Entry { key, key_span, value: declaration } in declared {
            let is_long = matches!(declaration.content, Content::Map(_));
            let default = match is_long {
                true => declaration.entry("default").map(|default| &default.value),
                false => Some(declaration).filter(|default| !default.is_null()),
            };
            let required = declaration.entry("required").and_then(|required| required.value.text());
            let is_required = required.map_or(default.is_none(), |required| truth(required) == Some(true));
            let value = match given_by_name.get(key.as_str()).filter(|value| !value.is_null()) {
                Some(value) => Some((*value).clone()),
                None if is_required => {
                    if !explained.contains(&key.as_str()) {
                        self.report_missing(flow, user, key, declaration);
                    }
                    Some(Node::broken(key_span))
                }
                None => default.filter(|default| !default.is_null()).cloned().map(|mut default| {
                    self.interpolator.fill(&mut default, 1);
                    default
                }),
            };
            self.interpolator.parameters.insert(key.clone(), value);
        }
        if let Content::Map(entries) = &mut body.content {
            let is_filled = |key: &str| ["nodes", "sinks", "outputs", "plugins"].contains(&key);
            for entry in entries.iter_mut().filter(|entry| is_filled(&entry.key)) {
                self.interpolator.fill(&mut entry.value, 1);
            }
        }
        self.interpolator.parameters.clear();
    }

    /// Reports unknown parameters. Returns the parameters whose absence those reports already explain.
    fn check_parameter_names<'f>(&mut self, flow: &'f Flow, user: &Entry) -> Vec<&'f str> {
        let names: Vec<&str> = flow.body.entries_under("parameters").iter().map(|it| &*it.key).collect();
        let Some(with) = user.value.entry("with").filter(|with| !with.value.is_null()) else {
            return Vec::new();
        };
        if !self.conforms::<HashMap<String, serde_json::Value>>(&with.value, &with.key_span, "`with`")
            && with.value.entries().is_empty()
        {
            return names;
        }
        let mut meant = Vec::new();
        for Entry { key, key_span, .. } in with.value.entries().iter().filter(|it| !names.contains(&&*it.key))
        {
            let problem =
                Problem::error(format!("flow `{}` has no parameter `{}`", flow.name, excerpt(key, 80)));
            let known = format!("It takes {}.", quoted_list(names.iter().copied()));
            self.report(key_span, problem.suggest(key, names.iter().copied(), known));
            meant.extend(closest(key, names.iter().copied()));
        }
        meant
    }

    fn report_missing(&mut self, flow: &Flow, user: &Entry, name: &str, declaration: &Node) {
        let purpose = declaration.entry("description").and_then(|purpose| purpose.value.scalar());
        let purpose = purpose.map(|purpose| excerpt(&purpose.text.replace('\n', " "), 300));
        let cure = format!("Add it under `with`. {}", purpose.unwrap_or_default());
        let location = if user.value.entry("with").is_some() { "with" } else { "use" };
        let problem = Problem::error(format!("flow `{}` needs the parameter `{name}`", flow.name));
        self.report(&user.locate(&[location]), problem.cure(cure.trim_end()));
    }

    /// Returns the edges that `user` gives to each of the flow's inputs.
    pub(super) fn bind_inputs(&mut self, flow: &Flow, user: &Entry) -> Option<Ports> {
        let names = || flow.inputs.iter().map(String::as_str);
        let example: Vec<String> = names().map(|name| format!("{name}: STREAM")).collect();
        let cure = match flow.inputs.len() {
            1 => "Name the stream to read: `from: STREAM`.".into(),
            _ => format!("Write `from: {{ {} }}`.", example.join(", ")),
        };
        let from = user.value.entry("from").map(|from| &from.value);
        let bound: Vec<&[Node]> = match from {
            Some(Node { content: Content::Broken, .. }) => return None,
            Some(from) if is_by_name(from) => {
                if let Some(Entry { key, key_span, .. }) =
                    from.entries().iter().find(|it| !flow.inputs.contains(&it.key))
                {
                    let problem = Problem::error(format!("flow `{}` has no input `{key}`", flow.name));
                    return self.refuse(key_span, problem.suggest(key, names(), cure));
                }
                names().map(|name| from.entry(name).map_or(&[][..], |input| input.value.items())).collect()
            }
            _ if flow.inputs.len() == 1 => vec![from.map_or(&[][..], Node::items)],
            _ => from.map_or(&[][..], Node::items).chunks(1).collect(),
        };
        let message = match bound.iter().position(|edges| edges.is_empty()) {
            Some(missing) => {
                format!("`{}` gives flow `{}` nothing for `{}`", user.key, flow.name, flow.inputs[missing])
            }
            None if bound.len() != flow.inputs.len() => {
                let (name, inputs, given) =
                    (&flow.name, quoted_list(names()), counted(bound.len() as u64, "stream"));
                format!("flow `{name}` has the inputs {inputs}, but `{}` gives it {given}", user.key)
            }
            None => return Some(flow.inputs.iter().cloned().zip(bound.into_iter().map(Vec::from)).collect()),
        };
        self.refuse(&user.locate(&["from"]), Problem::error(message).cure(cure))
    }
}
