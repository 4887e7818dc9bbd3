sources:
  readings:
	file: in.csv
