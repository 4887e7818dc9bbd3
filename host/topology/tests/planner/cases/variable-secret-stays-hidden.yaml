vars: { login: hunter22 }
sources:
  readings: { mqtt: { topic: t, password: "${login}" }, key: "${login}" }
sinks:
  out: { from: readings, file: out.csv }
