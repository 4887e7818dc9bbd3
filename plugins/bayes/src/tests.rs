use super::*;
use crate::network::Draft;

fn wet_grass() -> Json {
    json!({
        "rain": { "states": ["yes", "no"], "table": [0.25, 0.75] },
        "grass": { "states": ["dry", "wet"], "parents": ["rain"], "table": [[0, 1], [0.75, 0.25]] },
    })
}

fn problem_with(network: Json) -> String {
    Bayes::trial(json!({ "network": network, "query": ["rain"] })).problems(json!({})).remove(0)
}

#[test]
fn names_bools_and_numbers_are_evidence() {
    let run = |evidence, values| {
        let outcome =
            Bayes::trial(json!({ "network": wet_grass(), "evidence": evidence, "query": ["rain"] }));
        outcome.series("x", values)
    };
    let named = run(json!({ "grass": "x" }), json!(["wet", "DRY", null, "wet", "damp"]));
    assert_eq!(named.column("p_rain_yes"), json!([4.0 / 7.0, 0.0, 0.25, 4.0 / 7.0]));
    assert_eq!(named.column("rain"), json!(["yes", "no", "no", "yes"]));
    assert_eq!(named.errors, ["`damp` is not a state of `grass`; choose from `dry`, `wet`"]);
    let classified = run(json!({ "grass": { "field": "x", "bounds": [5] } }), json!([4, 5]));
    assert_eq!(classified.column("rain"), json!(["no", "yes"]));
    assert_eq!(run(json!({ "rain": "x" }), json!([true, false])).column("p_rain_yes"), json!([1.0, 0.0]));
}

#[test]
fn impossible_evidence_is_an_error_every_time() {
    let parameters =
        json!({ "network": wet_grass(), "evidence": { "rain": "r", "grass": "g" }, "query": ["rain"] });
    let outcome = Bayes::trial(parameters).rows(json!(vec![json!({ "r": "yes", "g": "dry" }); 2]));
    assert_eq!(outcome.errors, ["the network holds this evidence impossible: rain = yes, grass = dry"; 2]);
}

fn random_network(random: &mut Random) -> Network {
    let mut drafts: Vec<Draft> = Vec::new();
    for index in 0..7 {
        let states = 1 + random.below(3) as usize;
        let parents: Vec<_> = drafts.iter().filter(|_| random.below(5) < 2).collect();
        let mut table = Vec::new();
        for _ in 0..parents.iter().map(|parent| parent.states.len()).product() {
            let mut row: Vec<_> = (0..states).map(|_| random.below(3) as f64).collect();
            row[random.below(states as u64) as usize] += 1.0;
            table.extend(row.iter().map(|weight| weight / row.iter().sum::<f64>()));
        }
        let parents = parents.iter().map(|parent| parent.name.clone()).collect();
        let states = (0..states).map(|state| state.to_string()).collect();
        drafts.push(Draft { name: index.to_string(), states, parents, table });
    }
    Network::new(drafts).unwrap()
}

/// Sums the probability of every world that agrees with the evidence.
fn by_enumeration(network: &Network, evidence: &[Option<u32>], queried: usize) -> Option<Vec<f64>> {
    let all = 0..network.variables.len();
    let mut sums = vec![0.0; network.states(queried)];
    for mut number in 0..all.clone().map(|variable| network.states(variable)).product() {
        let mut world = Vec::new();
        for states in all.clone().map(|variable| network.states(variable)) {
            world.push(number % states);
            number /= states;
        }
        let chance = |variable: usize| {
            let Variable { parents, table, .. } = &network.variables[variable];
            let entry = parents
                .iter()
                .chain([&variable])
                .fold(0, |entry, on| entry * network.states(*on) + world[*on]);
            if evidence[variable].is_none_or(|seen| seen as usize == world[variable]) {
                table[entry]
            } else {
                0.0
            }
        };
        sums[world[queried]] += all.clone().map(chance).product::<f64>();
    }
    let total: f64 = sums.iter().sum();
    (total > 0.0).then(|| sums.iter().map(|sum| sum / total).collect())
}

#[test]
fn agrees_with_enumeration_on_random_networks() {
    let (mut random, mut impossible) = (Random::from_seed(7), 0);
    for _ in 0..300 {
        let network = random_network(&mut random);
        let observed: Vec<_> = (0..7).filter(|_| random.below(3) == 0).collect();
        let queried = [random.below(7) as usize, random.below(7) as usize];
        let mut tree = Tree::new(&network, &observed, &queried).unwrap();
        for _ in 0..2 {
            let mut evidence = [None; 7];
            observed
                .iter()
                .for_each(|seen| evidence[*seen] = Some(random.below(network.states(*seen) as u64) as u32));
            let expected: Option<Vec<_>> =
                queried.iter().map(|one| by_enumeration(&network, &evidence, *one)).collect();
            match (tree.posteriors(&evidence), expected.map(|each| each.concat())) {
                (None, None) => impossible += 1,
                (Some(found), Some(expected)) if found.len() == expected.len() => {
                    assert!(
                        found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-12),
                        "{found:?} {expected:?}"
                    );
                }
                differing => panic!("{differing:?}"),
            }
        }
    }
    assert!((10..300).contains(&impossible), "{impossible}");
}

#[test]
fn much_unlikely_evidence_does_not_round_to_impossible() {
    let (mut network, mut evidence) = (wet_grass(), json!({}));
    for sensor in (0..200).map(|sensor| format!("s{sensor}")) {
        network[&sensor] =
            json!({ "states": ["a", "b"], "parents": ["rain"], "table": [0.001, 0.999, 0.001, 0.999] });
        evidence[&sensor] = json!("x");
    }
    let trial = Bayes::trial(json!({ "network": network, "evidence": evidence, "query": ["rain"] }));
    assert!((trial.series("x", json!(["a"])).rows[0]["p_rain_yes"].as_f64().unwrap() - 0.25).abs() < 1e-12);
}

#[test]
fn a_bad_network_is_refused_by_the_name_of_the_variable() {
    let changed = |variable: &str, key: &str, value: Json| {
        let mut network = wet_grass();
        network[variable][key] = value;
        problem_with(network)
    };
    assert_eq!(
        changed("rain", "parents", json!(["grass"])),
        "network: there is a cycle: `rain` → `grass` → `rain`"
    );
    assert_eq!(
        changed("grass", "table", json!([[0, 1], [0.7, 0.2]])),
        "network: the probabilities of `grass` given rain = no sum to 0.9, not 1"
    );
    assert!(changed("grass", "table", json!([0, 1])).contains("of `grass` has 2 numbers, but needs 4"));
    assert!(changed("rain", "table", json!([-1, 2])).contains("of `rain` has -1, which is no probability"));
    assert!(changed("grass", "parents", json!(["rian"])).ends_with("did you mean `rain`?"));
}

#[test]
fn a_dense_network_is_refused() {
    const SIDE: usize = 24;
    let mut network = json!({});
    let name = |cell: usize| if cell == SIDE * SIDE - 1 { "rain".into() } else { format!("v{cell}") };
    for cell in 0..SIDE * SIDE {
        let parents = [cell.checked_sub(SIDE), (cell % SIDE > 0).then(|| cell - 1)];
        let parents: Vec<_> = parents.into_iter().flatten().map(name).collect();
        network[name(cell)] =
            json!({ "states": ["a", "b"], "table": vec![0.5; 2 << parents.len()], "parents": parents });
    }
    assert!(problem_with(network).contains("over two million numbers"));
}

const BIF: &str = r#"
    network "lawn" { property "made up"; } // a comment
    variable rain { type discrete [ 2 ] { yes, no }; property position = (1, 2); }
    variable "grass" { type discrete[2] { "<dry/ish" "wet" }; } /* another */
    probability ( rain ) { table 0.25, 7.5e-01; }
    probability ( grass | rain ) { (no) 0.75, 0.25; default 0, 1; }"#;

const XMLBIF: &str = r#"<?xml version="1.0"?><!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> ]>
    <BIF VERSION="0.3"><NETWORK><NAME>lawn</NAME>
    <VARIABLE><NAME>rain</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME></VARIABLE>
    <VARIABLE><NAME> grass </NAME><OUTCOME>&lt;dry/ish</OUTCOME><OUTCOME>wet</OUTCOME></VARIABLE>
    <DEFINITION><FOR>grass</FOR><GIVEN>rain</GIVEN><TABLE>0 1 <!-- no --> 0.75 0.25</TABLE></DEFINITION>
    <DEFINITION><FOR>rain</FOR><TABLE>0.25 0.75</TABLE></DEFINITION></NETWORK></BIF>"#;

#[test]
fn every_file_format_gives_the_same_network() {
    let as_one_table = BIF.replace("(no) 0.75, 0.25; default 0, 1;", "table 0 0.75 1 0.25;");
    for text in [BIF, &as_one_table, XMLBIF] {
        let grass = &read::parse(text).unwrap().variables[1];
        assert_eq!((grass.states.join(" "), &grass.parents[..]), ("<dry/ish wet".into(), &[0][..]));
        assert_eq!(grass.table, [0.0, 1.0, 0.75, 0.25]);
    }
}

#[test]
fn a_damaged_file_is_refused() {
    let problem = read::parse(&BIF.replace("(no)", "(never)")).err().unwrap().to_string();
    assert_eq!(problem, "line 6: `never` is not a state of `rain`; choose from `yes`, `no`");
    for text in [BIF, XMLBIF] {
        assert!(
            (0..text.len())
                .all(|length| read::parse(&text[..length]).map_or(true, |cut| cut.variables.len() < 2))
        );
    }
}
