# Each sampler keeps about 500 of 10,000 readings. Their means and quantiles stand beside the full stream's.
name: samplers

sources:
  feed:
    simulate: { sensors: 1, rows: 10000, mean: 50, sigma: 5, spikes: 0, drifts: 0 }
    time: timestamp

nodes:
  hash: { from: feed, use: sample-hash, with: { field: timestamp, fraction: 0.05 } }
  systematic: { from: feed, use: sample-systematic, with: { every: 20 } }
  k: { from: feed, use: sample-k, with: { fraction: 0.05 } }
  reservoir: { from: feed, window: { size: 1d }, use: sample-reservoir, with: { size: 500 } }
  priority: { from: feed, window: { size: 1d }, use: sample-priority, with: { size: 500 } }
  bernoulli: { from: feed, window: { size: 1d }, use: sample-bernoulli, with: { size: 500 } }

  # One window of all the rows, each labelled with the input that it came from.
  together:
    from: [feed, hash, systematic, k, reservoir, priority, bernoulli]
    window: { size: 1d }
    use: merge
  labelled:
    from: together
    use: unwindow
  compared:
    from: labelled
    key: input
    window: { size: 1d, lateness: 1d }
    use: aggregate
    with: { field: value, functions: [count, mean, p5, median, p95] }
  rounded:
    from: compared
    use: compute
    with:
      set:
        rows: value_count
        mean: "round(value_mean, 2)"
        p5: "round(value_p5, 2)"
        median: "round(value_median, 2)"
        p95: "round(value_p95, 2)"
  table:
    from: rounded
    use: select
    with: { keep: [input, rows, mean, p5, median, p95] }

sinks:
  out: { from: table, file: "-", format: csv }
