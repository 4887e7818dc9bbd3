sources:
  readings: { file: ${input} }
