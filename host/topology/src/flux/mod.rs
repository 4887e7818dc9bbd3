//! Storm's Flux files. One becomes the tree of a native topology in which every value keeps its place in the
//! Flux file, so that the planner checks it like any other and points at the user's own lines.

mod algorithm;
mod bolts;
mod converter;
mod definition;
mod fusion;
mod includes;
mod kafka;
mod kafka_client;
mod native;
mod object;
mod placeholders;
mod print;
mod spouts;
mod streams;
mod windows;

use std::path::Path;
use std::sync::Arc;

use contextor_model::Problem;

use self::converter::{Converter, Inferred};
use self::definition::Definition;
use self::native::Native;
use self::placeholders::Placeholders;
use crate::compose::Composed;
use crate::document::{Diagnostic, Diagnostics, Document};
use crate::fence::Home;
use crate::yaml::Node;
use crate::{PlannerContext, Variables, planner};

/// Each round settles at least one more bolt along a chain, and most files need two.
const MOST_ROUNDS: usize = 32;

pub struct Flux {
    document: Arc<Document>,
    definition: Definition,
    /// The variables whose values may be printed.
    defaults: Vec<(String, String)>,
}

pub struct Converted {
    pub root: Node,
    /// The same as a file.
    pub text: String,
}

/// None if it is no Flux file.
pub fn parse(document: &Arc<Document>) -> Option<Node> {
    let root = placeholders::parse(document).ok()?;
    let has = |keys: &[&str]| keys.iter().any(|key| root.entry(key).is_some());
    (has(&definition::TELLING_KEYS) && !has(&["sources", "nodes", "sinks"])).then_some(root)
}

impl Flux {
    pub fn read(
        document: Arc<Document>,
        root: Node,
        variables: &Variables,
        diagnostics: &mut Diagnostics,
    ) -> Result<(Self, Composed), Box<Diagnostic>> {
        let mut placeholders = Placeholders::new(variables);
        let (mut definition, files) = includes::read(&document.path, root, &mut placeholders, diagnostics)?;
        fusion::ask_for_brokers(&mut definition, &mut placeholders, diagnostics);
        definition.check(diagnostics);
        let variables = placeholders.used.keys().cloned().collect();
        let (defaults, secrets) = placeholders.finish(diagnostics);
        let composed = Composed { variables, is_whole: true, files, secrets, uses: Vec::new() };
        Ok((Flux { document, definition, defaults }, composed))
    }

    /// Storm's classes take fields by position, and a `streamId` may or may not be a plugin's named output. So
    /// the result is planned, and converted again with what that has shown, until it no longer changes.
    pub fn convert(&self, path: &Path, toolbox: &PlannerContext, diagnostics: &mut Diagnostics) -> Converted {
        let convert = |inferred: &Inferred, diagnostics: &mut Diagnostics| {
            Converter::convert(&self.definition, toolbox.plugins, inferred, diagnostics)
        };
        let print = |native: &Native, diagnostics: &Diagnostics| {
            print::topology(native, &self.defaults, &self.document.path, diagnostics)
        };
        let unheard = || Diagnostics::new(self.document.clone());
        let (mut inferred, mut last) = (Inferred::default(), String::new());
        // One more shows whether the last has changed anything.
        for _ in 0..=MOST_ROUNDS {
            let mut unheard = unheard();
            let native = convert(&inferred, &mut unheard);
            let text = print(&native, &unheard);
            if text == last {
                let native = convert(&inferred, diagnostics);
                return Converted { text: print(&native, diagnostics), root: native.into_tree() };
            }
            inferred.learn(planner::plan(
                &native.into_tree(),
                path,
                Home::of(path, None),
                &[],
                toolbox,
                &mut unheard,
            ));
            last = text;
        }
        let message =
            format!("the file passes the limit of {MOST_ROUNDS} rounds of working out its bolts' fields");
        let cure = "A bolt that takes fields by position, or reads a declared stream, may need a round more \
                    than the one before it. Shorten that chain, or name plugins and their outputs in it.";
        diagnostics.add_for_file(Problem::error(message.clone()).cure(cure));
        // The rest is guesswork, whose faults are not the user's: the planner gets none of it.
        let mut native = convert(&inferred, &mut unheard());
        native.omissions.push((message, 0..0));
        let text = print(&native, diagnostics);
        native.parts.clear();
        Converted { text, root: native.into_tree() }
    }
}
