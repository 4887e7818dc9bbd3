use serde_json::{Value, json};

use super::{assert_close, one_node, reference};
use crate::harness::{Folder, public_data};

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().unwrap().iter()
}

/// One row, with a field `seen_<variable>` for each piece of evidence.
fn infer(network: &str, evidence: &Value, query: Vec<&String>) -> Value {
    let field = |variable| format!("seen_{variable}");
    let mut fields: Value = entries(evidence).map(|(variable, _)| (field(variable), "text")).collect();
    fields["row"] = json!("int");
    let row: Value = entries(evidence)
        .map(|(variable, state)| (field(variable), state.clone()))
        .chain([("row".into(), json!(0))])
        .collect();
    let evidence: Value = entries(evidence).map(|(variable, _)| (variable, field(variable))).collect();
    let parameters = json!({ "network": public_data(network), "evidence": evidence, "query": query });
    let folder =
        one_node(&format!("file: row.jsonl, fields: {fields}"), &format!("use: bayes, with: {parameters}"));
    folder.write("row.jsonl", row.to_string()).run(&[]).succeeded().json_lines().remove(0)
}

fn assert_posteriors(expected: &Value, network: &str, spelled: impl Fn(&str) -> String) {
    for case in expected["cases"].as_array().unwrap() {
        let respelled =
            |object| entries(object).map(|(name, value)| (spelled(name), value.clone())).collect();
        let (evidence, posteriors): (Value, Value) =
            (respelled(&case["evidence"]), respelled(&case["posteriors"]));
        let row = infer(network, &evidence, entries(&posteriors).map(|(variable, _)| variable).collect());
        for (variable, states) in entries(&posteriors) {
            let pair = |(state, p): (&String, &Value)| {
                (row[format!("p_{variable}_{state}")].as_f64().unwrap(), p.as_f64().unwrap())
            };
            let (actual, published): (Vec<_>, Vec<_>) = entries(states).map(pair).unzip();
            assert_close(&actual, &published, expected["tolerance"].as_f64().unwrap());
            let chosen = states[row[variable].as_str().unwrap()].as_f64().unwrap();
            assert!(published.iter().all(|other| *other <= chosen + 1e-6), "{variable} in {row}");
        }
    }
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn posteriors_equal_pyagrums() {
    for name in ["bayes_asia", "bayes_alarm", "bayes_family_out"] {
        let expected = reference(name);
        assert_posteriors(&expected, expected["network"].as_str().unwrap(), str::to_owned);
    }
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn the_same_network_in_xmlbif_gives_the_same() {
    let expected = reference("bayes_family_out");
    assert_posteriors(&expected, "javabayes/dog-problem.xml", |name| name.replace('_', "-"));
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn the_other_published_networks_load_whole() {
    for (network, count) in
        [("bnlearn/cancer.bif", 5), ("bnlearn/child.bif", 20), ("bnlearn/insurance.bif", 27)]
    {
        let file = public_data(network);
        let text = std::fs::read_to_string(file).unwrap();
        let declared = text.lines().filter_map(|line| line.strip_prefix("variable ")?.split(' ').next());
        let variables: Vec<String> = declared.map(String::from).collect();
        let row = infer(network, &json!({}), variables.iter().collect());
        let probabilities = entries(&row).filter(|(name, _)| name.starts_with("p_"));
        assert_close(&[probabilities.map(|(_, p)| p.as_f64().unwrap()).sum()], &[f64::from(count)], 1e-9);
    }
}

#[test]
fn a_network_file_is_read_and_bad_evidence_goes_to_errors() {
    let folder = Folder::with_topology(
        "
        sources: { lawn: { file: lawn.csv, fields: { sky: text, ground: text } } }
        nodes:
          cause:
            from: lawn
            use: bayes
            with: { network: lawn.bif, evidence: { rain: sky, grass: ground }, query: [rain] }
        sinks:
          out: { from: cause, file: out.csv }
          errors: { from: cause.errors, file: errors.csv }
        ",
    );
    folder.write("lawn.csv", "sky,ground\n,dry\nyes,dry\n,muddy\n").write(
        "lawn.bif",
        "variable rain { type discrete [2] { yes, no }; } variable grass { type discrete [2] { dry, wet }; }
         probability (rain) { table 0.2, 0.8; } probability (grass | rain) { (yes) 0, 1; (no) 0.5, 0.5; }",
    );
    folder.run(&[]).succeeded();
    assert_eq!(folder.read("out.csv").lines().count(), 2);
    let errors = folder.read("errors.csv");
    assert!(errors.contains("impossible: rain = yes, grass = dry"), "{errors}");
    assert!(errors.contains("`muddy` is not a state of `grass`"), "{errors}");
}
