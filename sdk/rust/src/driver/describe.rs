use schemars::generate::SchemaSettings;

use super::Logic;
use crate::contract::algorithm::Description;

pub fn describe<P: Logic<M>, M>(version: &str) -> Description {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<P>();
    let comment = schema.remove("description");
    let comment = comment.as_ref().and_then(|comment| comment.as_str()).unwrap_or_default();
    let (summary, details) = comment.split_once("\n\n").unwrap_or((comment, ""));
    Description {
        name: kebab_case(&P::schema_name()),
        version: version.into(),
        summary: summary.replace('\n', " "),
        details: details.into(),
        parameters: schema.as_value().to_string(),
        input_family: P::INPUT_FAMILY.into(),
        output_family: P::OUTPUT_FAMILY.into(),
        role: P::ROLE,
    }
}

impl Description {
    /// Whether its schema has this keyword at the top.
    pub(crate) fn says(&self, keyword: &str) -> bool {
        serde_json::from_str::<crate::Json>(&self.parameters).is_ok_and(|schema| schema[keyword] == true)
    }
}

fn kebab_case(name: &str) -> String {
    let mut kebab = String::new();
    for character in name.chars() {
        if character.is_ascii_uppercase() && !kebab.is_empty() {
            kebab.push('-');
        }
        kebab.push(character.to_ascii_lowercase());
    }
    kebab
}
