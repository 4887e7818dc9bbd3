//! Printed YAML reads back as the same values.

use std::sync::Arc;

use contextor_topology::Document;
use contextor_topology::yaml::print::{number, template, to_string};
use contextor_topology::yaml::{self, Node};
use serde_json::{Value, json};

fn read_back(value: &Value) -> Node {
    let text = to_string(value);
    let document = Arc::new(Document { path: "printed.yaml".into(), text });
    yaml::parse(&document).unwrap_or_else(|error| panic!("{error}\n{}", document.text))
}

#[test]
fn any_text_stays_the_same_text() {
    let pieces = [
        "", "a", "0", "1.5", "null", "true", "~", " ", "\t", "\n", "\r", "\0", "\\", "\"", "'", "#", ":",
        "-", "?", "<", "{", "${v}", "é", "\u{85}", "\u{2028}", "\u{feff}",
    ];
    for text in
        pieces.iter().flat_map(|a| pieces.iter().flat_map(move |b| pieces.map(|c| [*a, *b, c].concat())))
    {
        let root = read_back(&json!({ template(&text): [template(&text)] }));
        let [entry] = root.entries() else { panic!("{text:?} gave {root:?}") };
        let scalar = entry.value.items()[0].scalar().unwrap_or_else(|| panic!("{text:?} became null"));
        assert_eq!([&entry.key, &scalar.text], [&text; 2]);
        let looks_typed = matches!(serde_json::from_str(&text), Ok(Value::Number(_) | Value::Bool(_)));
        assert!(scalar.quoted || !looks_typed, "{text:?} needs quotes");
    }
}

#[test]
fn a_number_keeps_its_spelling_and_has_no_quotes() {
    for text in ["7", "-0", "1.50", "-2.5e+3"] {
        let root = read_back(&json!([number(text).unwrap()]));
        let scalar = root.items()[0].scalar().unwrap();
        assert_eq!((scalar.text.as_str(), scalar.quoted), (text, false));
    }
    assert_eq!(["0710", " 7", "1h"].map(number), [None, None, None]);
}
