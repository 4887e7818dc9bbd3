# The plugins should set the pace. They take about 25 µs a row, and Kafka, whose broker shares the cores, about 2.
name: ${output}
vars:
  term: exp(-sqrt(abs(value) + 1)) + ln(abs(value) + 2) * cbrt(value) - log10(1 + abs(value))
sources:
  readings:
    kafka: { brokers: "${brokers}", topic: "${input}" }
    fields: { id: text, number: int, value: float }
    key: id
nodes:
  seen: { from: readings, use: count }
  step-1: &step
    from: seen
    use: compute
    with: { set: { value: "${term} + ${term} + ${term} + ${term} + ${term} + ${term} + ${term} + ${term} + ${term} + ${term}" } }
  step-2: { <<: *step, from: step-1 }
  step-3: { <<: *step, from: step-2 }
  step-4: { <<: *step, from: step-3 }
  step-5: { <<: *step, from: step-4 }
  step-6: { <<: *step, from: step-5 }
  step-7: { <<: *step, from: step-6 }
  step-8: { <<: *step, from: step-7 }
  step-9: { <<: *step, from: step-8 }
  step-10: { <<: *step, from: step-9 }
  step-11: { <<: *step, from: step-10 }
  step-12: { <<: *step, from: step-11 }
  step-13: { <<: *step, from: step-12 }
  step-14: { <<: *step, from: step-13 }
  step-15: { <<: *step, from: step-14 }
  step-16: { <<: *step, from: step-15 }
  step-17: { <<: *step, from: step-16 }
  step-18: { <<: *step, from: step-17 }
  step-19: { <<: *step, from: step-18 }
  step-20: { <<: *step, from: step-19 }
sinks:
  out: { from: step-20, kafka: { brokers: "${brokers}", topic: "${output}", key: id } }
