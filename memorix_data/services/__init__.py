"""One method for each thing a caller can ask."""
