//! `contextor check --graph`: the plan as a picture. Names appear only in labels, and always escaped.

use clap::ValueEnum;
use contextor_model::plan::{Part, Plan};
use contextor_model::wording::excerpt;

use crate::terminal::without_secrets;

const MAX_LINE: usize = 200;

#[derive(Clone, Copy, ValueEnum)]
pub enum Language {
    Mermaid,
    Dot,
}

pub fn draw(plan: &Plan, language: Language) -> String {
    let mut drawing = Drawing { plan, language, lines: Vec::new() };
    drawing.parts_in(None, 1);
    drawing.edges();
    let body = drawing.lines.join("\n");
    match language {
        Language::Mermaid => format!("flowchart LR\n{body}\n"),
        Language::Dot => format!("digraph {{\n  rankdir=LR\n{body}\n}}\n"),
    }
}

struct Drawing<'a> {
    plan: &'a Plan,
    language: Language,
    lines: Vec<String>,
}

impl Drawing<'_> {
    fn add(&mut self, depth: usize, line: &str) {
        self.lines.push("  ".repeat(depth) + line);
    }

    /// The innermost use of a flow that `name` is in.
    fn flow_around(&self, name: &str) -> Option<usize> {
        let holds = |outer: &str| name.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'));
        self.plan.flows.iter().rposition(|used| holds(&used.name))
    }

    fn parts_in(&mut self, flow: Option<usize>, depth: usize) {
        let plan = self.plan;
        for (place, part) in plan.parts.iter().enumerate() {
            if self.flow_around(part.name()) == flow {
                self.add(depth, &self.part(place, part));
            }
        }
        for (place, used) in plan.flows.iter().enumerate().skip(flow.map_or(0, |outer| outer + 1)) {
            if self.flow_around(&used.name) == flow {
                let label = self.label(&[format!("{}: {}", used.name, used.flow)]);
                let (start, end) = match self.language {
                    Language::Mermaid => (format!("subgraph f{place} [{label}]"), "end"),
                    Language::Dot => (format!("subgraph cluster_{place} {{ label={label}"), "}"),
                };
                self.add(depth, &start);
                self.parts_in(Some(place), depth + 1);
                self.add(depth, end);
            }
        }
    }

    fn part(&self, place: usize, part: &Part) -> String {
        let mut lines = vec![part.name().to_owned()];
        let (open, close, shape) = match part {
            Part::Source(source) => {
                lines.push(format!("{} source", source.connector));
                ("([", "])", "ellipse")
            }
            Part::Node(node) => {
                let plugin = &node.plugin.description().name;
                lines.push(if node.inserted { format!("{plugin} (inserted)") } else { plugin.clone() });
                lines.extend(node.window.as_ref().map(|window| format!("window: {window}")));
                lines.extend(node.parallelism.map(|tasks| format!("parallelism: {tasks}")));
                if node.inserted { ("{{", "}}", "hexagon") } else { ("[", "]", "box") }
            }
            Part::Sink(_) => {
                lines.push("sink".into());
                ("[(", ")]", "cylinder")
            }
        };
        let label = self.label(&lines);
        match self.language {
            Language::Mermaid => format!("p{place}{open}{label}{close}"),
            Language::Dot => format!("p{place} [shape={shape}, label={label}]"),
        }
    }

    fn edges(&mut self) {
        let plan = self.plan;
        let mut writers = vec![0; plan.streams.len()];
        for (place, part) in plan.parts.iter().enumerate() {
            part.outputs().into_iter().for_each(|stream| writers[stream] = place);
        }
        for (to, part) in plan.parts.iter().enumerate() {
            for (input, edge) in part.inputs().iter().zip(part.edges()) {
                let from = writers[*input];
                let output = plan.streams[*input].name.split_once('.').map(|(_, output)| output.to_owned());
                let mut lines = Vec::from_iter(output);
                lines.extend(edge.to_string().split_terminator("; ").map(String::from));
                let line = match (self.language, lines.is_empty()) {
                    (Language::Mermaid, true) => format!("p{from} --> p{to}"),
                    (Language::Mermaid, false) => format!("p{from} -->|{}| p{to}", self.label(&lines)),
                    (Language::Dot, true) => format!("p{from} -> p{to}"),
                    (Language::Dot, false) => format!("p{from} -> p{to} [label={}]", self.label(&lines)),
                };
                self.add(1, &line);
            }
        }
    }

    /// Returns a quoted label. Secrets are masked first, as they could not be recognised once escaped.
    fn label(&self, lines: &[String]) -> String {
        let lines = lines.iter().map(|line| excerpt(&without_secrets(line), MAX_LINE));
        let (escaped, line_break): (fn(String) -> String, _) = match self.language {
            Language::Mermaid => (for_mermaid, "<br>"),
            Language::Dot => (for_dot, "\\n"),
        };
        format!("\"{}\"", lines.map(escaped).collect::<Vec<_>>().join(line_break))
    }
}

/// Mermaid reads HTML, Markdown and its own directives even in quotes, so every character that could be one of those is escaped.
fn for_mermaid(text: String) -> String {
    let letters: Vec<char> = text.chars().collect();
    let is_in_word = |at: usize| {
        at > 0 && [at - 1, at + 1].iter().all(|it| letters.get(*it).is_some_and(|it| it.is_alphanumeric()))
    };
    let escaped = |(at, letter): (usize, &char)| {
        let is_plain = match letter {
            '_' | '-' | '.' => is_in_word(at),
            ' ' => !letters[..at].ends_with(&['d', 'i', 'r', 'e', 'c', 't', 'i', 'o', 'n']),
            ':' => letters.get(at + 1) == Some(&' '),
            _ => letter.is_alphanumeric() || "/,()".contains(*letter),
        };
        if is_plain { letter.to_string() } else { format!("#{};", u32::from(*letter)) }
    };
    letters.iter().enumerate().map(escaped).collect()
}

fn for_dot(text: String) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
