vars: { a: "${b}", b: "${a}" }
sources:
  readings: { file: "${a}" }
sinks:
  out: { from: readings, file: out.csv }
