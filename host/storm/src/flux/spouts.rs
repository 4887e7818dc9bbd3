//! Converts spouts to sources.

use contextor_model::Problem;
use contextor_topology::yaml::Node;

use super::converter::Converter;
use super::native::{NativePart, list, map, plain, quoted};
use super::object::{JavaObject, is_compound, listed};

/// The values that Storm's test spouts draw from, ten times a second.
const WORDS: [&str; 5] = ["nathan", "mike", "jackson", "golda", "bertels"];
const SENTENCES: [&str; 5] = [
    "the cow jumped over the moon",
    "an apple a day keeps the doctor away",
    "four score and seven years ago",
    "snow white and the seven dwarfs",
    "i am at two with nature",
];
const ROWS_A_SECOND: u32 = 10;

impl<'a> Converter<'a> {
    pub fn spout(&mut self, spout: &'a JavaObject) {
        let mut source = self.new_part("sources", spout);
        if self.describe_source(&mut source, spout).is_some() {
            self.refuse_factory(spout);
        }
        let tasks = spout.node.entry("parallelism").map(|entry| &entry.value);
        if let Some(tasks) = tasks.filter(|tasks| tasks.text() != Some("1") && !source.settings.is_empty()) {
            match source.setting("kafka") {
                Some(_) => source.set("parallelism", tasks.clone()),
                None => self
                    .warn(&tasks.span, format!("`parallelism` has no effect: `{}` is read once", spout.id)),
            }
        }
        self.add(source);
        self.discard_if_unread(spout);
    }

    fn describe_source(&mut self, source: &mut NativePart, spout: &'a JavaObject) -> Option<()> {
        if let Some(config) = self.broker_config(spout) {
            return self.fusion_spout(source, spout, config);
        }
        let (field, choices) = match spout.storm_class() {
            "KafkaSpout" => return self.kafka_spout(source, spout),
            "FluxShellSpout" => (self.stock_script(spout, "randomsentence", "`simulate`")?, SENTENCES),
            class @ ("TestWordSpout" | "RandomSentenceSpout") => {
                self.refuse_settings(spout);
                ("word", if class == "TestWordSpout" { WORDS } else { SENTENCES })
            }
            _ => {
                return self.refuse_class(spout, "Run `contextor import`, and give this source a connector.");
            }
        };
        let span = &spout.class_span;
        let choices = map(span, [(field, list(span, choices.map(|choice| quoted(span, choice))))]);
        let keep = list(span, [quoted(span, field)]);
        source.set(
            "simulate",
            map(span, [("rate", plain(span, ROWS_A_SECOND)), ("choices", choices), ("keep", keep)]),
        );
        Some(())
    }

    /// Recognises a script of Storm's word count example, and returns its one output field. No command is ever run:
    /// `substitute` does the script's work.
    pub fn stock_script(&mut self, shell: &'a JavaObject, script: &str, substitute: &str) -> Option<&'a str> {
        if let Some(other) = shell.arguments.iter().flat_map(listed).find(|it| is_compound(it)) {
            return self.refuse(&other.span, Problem::error("expected a text here"));
        }
        let words = |at: usize| {
            shell.arguments.get(at).map_or(&[][..], listed).iter().filter_map(Node::text).collect()
        };
        let (command, fields): (Vec<&str>, Vec<&str>) = (words(0), words(1));
        let span =
            shell.arguments.first().and_then(|it| listed(it).last()).map_or(&shell.class_span, |it| &it.span);
        let (id, shown) = (&shell.id, command.join(" "));
        let field = match (&command[..], &fields[..]) {
            ([_, file], [field]) if file.rsplit_once('.').is_some_and(|(stem, _)| stem == script) => *field,
            _ => {
                // The command's arguments may hold secrets.
                let program = command.iter().take(2).copied().collect::<Vec<_>>().join(" ");
                let problem = Problem::error(format!(
                    "`{id}` is the shell command `{program}`, which has no counterpart"
                ));
                let cure = "No command is run. Write a bolt as a plugin, with `contextor plugin new NAME --lang python`; \
                            pipe a spout's rows into a source with `file: \"-\"`.";
                return self.refuse(span, problem.cure(cure));
            }
        };
        self.warn(
            span,
            format!("`{shown}` is not run: {substitute} stands in for Storm's example of that name"),
        );
        for call in &shell.calls {
            match (call.word().as_str(), call.arguments.len()) {
                ("addcomponentconfig", 2) => {
                    self.warn(&call.span, format!("`{}` has no effect here", call.name))
                }
                _ => self.refuse_call(shell, call),
            }
        }
        Some(field)
    }
}
