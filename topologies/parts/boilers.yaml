vars: { boilers: 3 }

sources:
  readings:
    simulate: { sensors: "${boilers}", rows: 1500, seed: 7, mean: 70, sigma: 0.5 }
    key: id
    time: timestamp
