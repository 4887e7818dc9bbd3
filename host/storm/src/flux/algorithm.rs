//! Converts Java classes that name a plugin, either as a bolt or as the algorithm of a generic bolt.

use contextor_model::Problem;
use contextor_model::plugin::WINDOW_FAMILY;
use contextor_model::wording::{closest, plain_name, quoted_list};
use contextor_topology::yaml::{Entry, Node};

use super::converter::Converter;
use super::native::{list, map_of, quoted};
use super::object::{Call, JavaObject};
use super::streams::FluxStream;

/// Suffixes that Java's class names have, and plugins' names do not.
const ENDINGS: [&str; 7] = ["bolt", "windowed", "algorithm", "alg", "detector", "function", "grouping"];

/// Returns the class's short name, and then that name with one more suffix removed each time.
fn stems(object: &JavaObject) -> impl Iterator<Item = String> {
    let shorter =
        |name: &String| ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).map(String::from);
    std::iter::successors(Some(plain_name(object.short_class())), shorter).take(ENDINGS.len())
}

pub fn is_generic(bolt: &JavaObject) -> bool {
    matches!(bolt.short_class(), "GenericBolt" | "GenericWindowedBolt")
}

impl<'a> Converter<'a> {
    pub fn plugin_named(&self, object: &JavaObject) -> Option<String> {
        let names = self.plugins.names();
        stems(object).find_map(|stem| names.iter().find(|name| plain_name(name) == stem).cloned())
    }

    /// Adds the node for a bolt whose class names a plugin. None if there is no such plugin.
    pub fn plugin_bolt(&mut self, bolt: &'a JavaObject, streams: &[&'a FluxStream]) -> Option<()> {
        let is_generic = is_generic(bolt);
        let algorithm = if is_generic { self.algorithm_of(bolt)? } else { bolt };
        let Some(plugin) = self.plugin_named(algorithm) else {
            let (names, stem) = (self.plugins.names(), stems(algorithm).last().unwrap_or_default());
            let cure = match closest(&stem, names.iter().map(String::as_str)) {
                Some(near) => format!("Did you mean the plugin `{near}`?"),
                None => {
                    "A class whose last part names a plugin is that plugin; `contextor plugins` lists them. \
                         Or run `contextor import`, and finish this part by hand."
                        .into()
                }
            };
            return self.refuse_class(algorithm, &cure);
        };
        let mut node = self.new_part("nodes", bolt);
        self.connect_node(&mut node, bolt, streams, None);
        self.refuse_arguments(algorithm);
        let mut settings: Vec<&Call> = algorithm.calls.iter().filter(|_| is_generic).collect();
        for call in self.window(&mut node, bolt) {
            match call.word().as_str() {
                "algorithm" if is_generic => {}
                "declarestreamwithfields" => self.check_declaration(bolt, call).unwrap_or_default(),
                _ => settings.push(call),
            }
        }
        let found = self.plugins.find(&plugin).and_then(Result::ok);
        if found.is_some_and(|plugin| plugin.description().input_family == WINDOW_FAMILY)
            && bolt.calls.iter().all(|call| !call.word().ends_with("window"))
            && streams.iter().all(|stream| self.input_fields(stream).is_some())
        {
            let problem = Problem::error(format!("`{plugin}` works on windows, but `{}` has none", bolt.id));
            self.refuse::<()>(&bolt.id_span, problem.cure("Give it `withWindow` or `withTumblingWindow`."));
        }
        node.set("use", quoted(&algorithm.class_span, &plugin));
        self.parameters(&plugin, algorithm, &settings).into_iter().for_each(|with| node.set("with", with));
        self.add(node);
        Some(())
    }

    fn algorithm_of(&mut self, bolt: &'a JavaObject) -> Option<&'a JavaObject> {
        match bolt.algorithms().collect::<Vec<_>>()[..] {
            [reference] => self.component(reference),
            _ => {
                let problem = Problem::error(format!("`{}` needs exactly one algorithm", bolt.id));
                let cure = "Under `configMethods`, write `- { name: setAlgorithm, args: [ref: COMPONENT] }`.";
                self.refuse(&bolt.class_span, problem.cure(cure))
            }
        }
    }

    /// Makes a node's `with` of properties and setters, under the plugin's own names: `minSigma` becomes `min_sigma`.
    pub fn parameters(&mut self, plugin: &str, object: &JavaObject, calls: &[&'a Call]) -> Option<Node> {
        let plugin = self.plugins.find(plugin).and_then(Result::ok);
        let known =
            plugin.as_ref().and_then(|plugin| plugin.description().parameters["properties"].as_object());
        let (mut entries, mut seen) = (Vec::new(), std::collections::HashSet::new());
        // The last call of a setter is the one that counts.
        for call in calls.iter().rev().filter(|call| seen.insert(call.word())) {
            let word = call.word();
            let key = known
                .and_then(|known| known.keys().find(|key| plain_name(key) == word))
                .unwrap_or(&call.setting);
            let value = match &call.arguments[..] {
                [] => None,
                [reference] if reference.entry("reflist").is_some() => None,
                [value] if value.entry("ref").is_none() => Some(value.clone()),
                several => match self.names(several) {
                    Some(names) => Some(list(&call.span, names.into_iter().cloned())),
                    None => continue,
                },
            };
            match value {
                Some(value) => entries.push(Entry { key: key.clone(), key_span: call.span.clone(), value }),
                None => self.refuse_call(object, call),
            }
        }
        entries.reverse();
        (!entries.is_empty()).then(|| map_of(&object.class_span, entries))
    }

    /// Compares a `declareStreamWithFields` with the fields that the bolt emits. Its arguments are a stream's id, and
    /// then the fields.
    fn check_declaration(&mut self, bolt: &JavaObject, call: &'a Call) -> Option<()> {
        let Some((id, fields)) = call.arguments.split_first().and_then(|(id, rest)| Some((id.text()?, rest)))
        else {
            let problem = Problem::error(format!("`{}` needs a stream's id, and then its fields", call.name));
            return self.refuse(&call.span, problem.cure("For example, `args: [default, [id, value]]`."));
        };
        let declared = self.names(fields)?;
        let inferred = self.inferred.fields(&self.output_named(&bolt.id, id))?;
        let listed = quoted_list(inferred.iter().copied());
        for (name, span) in declared.iter().filter_map(|name| Some((name.text()?, &name.span))) {
            if !inferred.contains(&name) {
                let problem =
                    Problem::error(format!("`{}` declares field `{name}`, but it emits {listed}", bolt.id));
                let otherwise = "Declare those, or leave the declaration out.";
                self.diagnostics.add(span, problem.suggest(name, inferred.iter().copied(), otherwise));
            }
        }
        let mut more =
            inferred.into_iter().filter(|name| declared.iter().all(|it| it.text() != Some(name))).peekable();
        if more.peek().is_some() {
            self.warn(
                &call.span,
                format!("beside the fields that it declares, `{}` emits {}", bolt.id, quoted_list(more)),
            );
        }
        Some(())
    }
}
