//! Translates Storm's Flux files to native topologies, by way of [`contextor_topology::translation`].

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

use std::sync::Arc;

use contextor_model::Problem;
use contextor_topology::translation::{Composition, Translation, Translator, parse_flux, trial_plan};
use contextor_topology::{Diagnostic, Diagnostics, Document, ParsedTopology, PlannerContext, Variables};

use self::converter::{Converter, InferredStreams};
use self::definition::FluxDefinition;
use self::native::NativeTopology;
use self::placeholders::Placeholders;

/// Each round settles at least one more bolt along a chain. Most files need two rounds.
const MAX_ROUNDS: usize = 32;

struct FluxTranslator {
    document: Arc<Document>,
    definition: FluxDefinition,
    /// The variables whose values may be printed, with those values.
    defaults: Vec<(String, String)>,
}

/// Reads a Flux file and its includes. Returns None if the document is no Flux file.
pub fn read(
    document: &Arc<Document>,
    variables: &Variables,
) -> Result<Option<ParsedTopology>, Box<Diagnostic>> {
    let Some(root) = parse_flux(document) else { return Ok(None) };
    let (mut placeholders, mut diagnostics) =
        (Placeholders::new(variables), Diagnostics::new(document.clone()));
    let (mut definition, files) = includes::read(&document.path, root, &mut placeholders, &mut diagnostics)?;
    fusion::ask_for_brokers(&mut definition, &mut placeholders, &mut diagnostics);
    definition.check(&mut diagnostics);
    let variables = placeholders.used.keys().cloned().collect();
    let (defaults, secrets) = placeholders.finish(&mut diagnostics);
    let composition = Composition { variables, is_complete: true, files, secrets, uses: Vec::new() };
    let flux = FluxTranslator { document: document.clone(), definition, defaults };
    Ok(Some(ParsedTopology::translated(Box::new(flux), composition, diagnostics)))
}

impl Translator for FluxTranslator {
    fn language(&self) -> &'static str {
        "Flux"
    }

    /// Storm's classes take fields by position, and a `streamId` may or may not be a plugin's named output. So the
    /// result is planned, and converted again with the fields that the plan shows, until it no longer changes.
    fn translate(&self, context: &PlannerContext, diagnostics: &mut Diagnostics) -> Translation {
        let convert = |inferred: &InferredStreams, diagnostics: &mut Diagnostics| {
            Converter::convert(&self.definition, context.plugins, inferred, diagnostics)
        };
        let print = |native: &NativeTopology, diagnostics: &Diagnostics| {
            print::topology(native, &self.defaults, &self.document.path, diagnostics)
        };
        let ignored = || Diagnostics::new(self.document.clone());
        let (mut inferred, mut last) = (InferredStreams::default(), String::new());
        // One extra round shows whether the last round has changed anything.
        for _ in 0..=MAX_ROUNDS {
            let mut ignored = ignored();
            let native = convert(&inferred, &mut ignored);
            let text = print(&native, &ignored);
            if text == last {
                let native = convert(&inferred, diagnostics);
                return Translation { text: print(&native, diagnostics), root: native.into_tree() };
            }
            inferred.learn(trial_plan(&native.into_tree(), &self.document, context));
            last = text;
        }
        let message =
            format!("the file passes the limit of {MAX_ROUNDS} rounds of working out its bolts' fields");
        let cure = "A bolt that takes fields by position, or reads a declared stream, may need a round more \
                    than the one before it. Shorten that chain, or name plugins and their outputs in it.";
        diagnostics.add_for_file(Problem::error(message.clone()).cure(cure));
        // The result is a guess, and its errors would not be the user's. So it is printed, but not planned.
        let mut native = convert(&inferred, &mut ignored());
        native.omissions.push((message, 0..0));
        let text = print(&native, diagnostics);
        native.parts.clear();
        Translation { text, root: native.into_tree() }
    }
}
