use plugin_sampling::testing::{numbered, numbers};

use super::*;

#[test]
fn misses_no_member_and_errs_as_often_as_asked() {
    let members: Json = (0..2000).map(|n| n.to_string()).collect();
    for (error_rate, likely) in [(0.01, 220..380), (0.1, 2700..3400)] {
        let parameters = json!({ "field": "n", "values": members, "error_rate": error_rate });
        let passed = numbers(&Bloom::trial(parameters).uninterrupted().rows(numbered(32_000)));
        assert_eq!(passed[..2000], Vec::from_iter(0..2000));
        assert!(likely.contains(&(passed.len() - 2000)), "{} at {error_rate}", passed.len() - 2000);
    }
}

#[test]
fn reads_its_list_from_a_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "a.example\r\n\r\n b.example \n").unwrap();
    let trial = Bloom::trial(json!({ "field": "x", "file": file.path() }));
    let outcome = trial.series("x", json!(["b.example", "c.example", "", null, "a.example"]));
    assert_eq!(outcome.column("x"), json!(["b.example", "a.example"]));
    assert_eq!(outcome.outputs["rest"].len(), 3);
}

#[test]
fn first_seen_remembers_what_keeps_coming_and_forgets_the_rest() {
    let trial = Bloom::trial(json!({ "field": "n", "mode": "first-seen", "capacity": 2 }));
    let outcome = trial.series("n", json!([0, 1, 0, 2, 0, 3, 0, 4, 0, 1]));
    assert_eq!(numbers(&outcome), [0, 1, 2, 3, 4, 1]);
}

#[test]
fn first_seen_keeps_its_error_rate_far_past_its_capacity() {
    let trial = Bloom::trial(json!({ "field": "n", "mode": "first-seen", "capacity": 1000 }));
    let mistaken = trial.uninterrupted().rows(numbered(30_000)).outputs["rest"].len();
    assert!((100..300).contains(&mistaken), "{mistaken}");
}

#[test]
fn says_what_cannot_work() {
    let problems = |parameters| Bloom::trial(parameters).problems(json!({ "n": 1 }));
    assert_eq!(
        problems(json!({ "field": "n", "values": ["a"] })),
        ["values: `a` cannot match `n`, which is int"]
    );
    let huge = json!({ "field": "n", "mode": "first-seen", "capacity": 1_000_000_000 });
    assert!(problems(huge)[0].starts_with("capacity: a filter would take 1314 MB"));
}
