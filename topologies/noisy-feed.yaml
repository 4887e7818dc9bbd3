# Thins a fast, noisy feed, throws out its spikes, and smooths the rest in three ways. The true value is 50.
name: noisy-feed

sources:
  feed:
    simulate: { sensors: 1, rows: 600, mean: 50, sigma: 2, spikes: 0.05, drifts: 0 }
    key: id
    time: timestamp

nodes:
  thinned:
    from: feed
    use: sample-k
    with: { fraction: 0.1 }
  plausible:
    from: thinned
    use: threshold
    with: { field: value, above: 42, below: 58 }
  median:
    from: plausible
    use: rolling
    with: { field: value, functions: [median], count: 9, as: median }
  average:
    from: median
    use: ewma
    with: { field: value, lambda: 0.2 }
  estimate:
    from: average
    use: kalman
    with: { field: value, q: 0.01, r: 4, p0: 4 }
  rounded:
    from: estimate
    use: compute
    with:
      set: { median: "round(median, 2)", ewma: "round(ewma, 2)", kalman: "round(kalman, 2)" }

sinks:
  out: { from: rounded, file: "-", format: csv }
