//! Turns a topology file into one checked plan, or into every problem at once, each with its line in the file.
//!
//! [`ParsedTopology`] is the entry point. Reading parses the YAML, merges includes, fills in variables and expands
//! flows. [`ParsedTopology::check`] then plans the result with the connectors and plugins of a [`PlannerContext`].
//! Other input languages plug in through [`translation`].

mod compose;
mod conform;
mod definition;
mod diagnostics;
mod document;
mod hosting;
mod interpolation;
mod masking;
mod parsed;
mod planner;
mod privileges;
pub mod query;
mod schemas;
mod secrets;
mod spec;
mod test_case;
pub mod translation;
mod variables;
mod workspace;
pub mod yaml;

pub use conform::describe_type;
pub use definition::{Direction, EndpointDefinition};
pub use diagnostics::Diagnostics;
pub use document::{Diagnostic, Document, Span};
pub use hosting::{OwnerContext, name_in};
pub use masking::masked;
pub use parsed::{CheckedTopology, FilledSetting, ParsedTopology};
pub use planner::{PlannerContext, unknown_plugin};
pub use privileges::{HostedText, HttpListener, Privileges};
pub use schemas::{schema_for_editors, schemas_of_parts};
pub use secrets::Secrets;
pub use test_case::{TestCase, TestRows, TestValue};
pub use variables::Variables;
pub use workspace::Workspace;

pub use CheckedTopology as Checked; // BRIDGE
pub use EndpointDefinition as Definition; // BRIDGE
pub use HttpListener as Listener; // BRIDGE
pub use OwnerContext as Hosting; // BRIDGE
pub use Workspace as Fence; // BRIDGE
#[rustfmt::skip] impl ParsedTopology { pub fn forgo_pushdown(&mut self) { self.disable_pushdown() } pub fn forgo_histories(&mut self) { self.remove_histories() } pub fn is_flux(&self) -> bool { self.is_translated() } pub fn plugin_places(&self) -> Vec<std::path::PathBuf> { self.plugin_paths() } } // BRIDGE
#[rustfmt::skip] impl Variables { pub fn read_filter(&mut self, path: &std::path::Path) -> Result<(), Box<Diagnostic>> { self.read_properties(path) } } // BRIDGE
#[rustfmt::skip] impl TestCase { pub fn place(&self) -> String { self.location() } } // BRIDGE
#[rustfmt::skip] impl Workspace { pub fn around(root: &std::path::Path) -> std::io::Result<Self> { Self::open(root) } pub fn admit(&self, path: &std::path::Path) -> Result<std::path::PathBuf, &'static str> { self.confine(path) } } // BRIDGE
