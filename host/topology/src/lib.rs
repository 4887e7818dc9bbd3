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
