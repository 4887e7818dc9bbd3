//! For the samplers' tests.

use contextor_sdk::{Json, Outcome, Trial, json};

/// The field `n` of every row.
pub fn numbers(outcome: &Outcome) -> Vec<usize> {
    outcome.rows.iter().filter_map(|row| row["n"].as_u64()).map(|n| n as usize).collect()
}

/// Rows whose field `n` counts from 0.
pub fn numbered(rows: usize) -> Json {
    (0..rows).map(|n| json!({ "n": n })).collect()
}

/// Panics unless the draws are spread evenly over `0..cells`, by a chi-square test.
#[track_caller]
pub fn assert_uniform(draws: impl IntoIterator<Item = usize>, cells: usize) {
    let mut counts = vec![0.0; cells];
    draws.into_iter().for_each(|draw| counts[draw] += 1.0);
    let expected = counts.iter().sum::<f64>() / cells as f64;
    assert!(expected >= 10.0, "too few draws to tell");
    let statistic: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
    // Wilson and Hilferty's approximation of what chance exceeds once in a thousand times.
    let freedom = (cells - 1) as f64;
    let variance = 2.0 / (9.0 * freedom);
    let limit = freedom * (1.0 - variance + 3.09 * variance.sqrt()).powi(3);
    assert!(statistic < limit, "chi-square is {statistic}, over {limit}, for {counts:?}");
}

/// Panics unless a window sampler of `size: 2` takes every pair of rows equally often, and so every row. The
/// trial gives it each window as two partials, which differ in size if `rows` is odd.
#[track_caller]
pub fn assert_uniform_pairs(trial: Trial, rows: usize) {
    const WINDOWS: usize = 6000;
    let drawn = numbers(&trial.uninterrupted().windows(json!(vec![numbered(rows); WINDOWS])));
    assert_eq!(drawn.len(), 2 * WINDOWS);
    assert_uniform(drawn.iter().copied(), rows);
    let pairs = drawn.chunks(2).map(|pair| {
        assert!(pair[0] < pair[1], "a sample has distinct rows, in order");
        pair[1] * (pair[1] - 1) / 2 + pair[0]
    });
    assert_uniform(pairs, rows * (rows - 1) / 2);
}
