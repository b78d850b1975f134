"""From a table to what an estimator takes: texts or numbers, and labels."""
