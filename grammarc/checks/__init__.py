"""Looking for a grammar's faults without a model: lint, sample sentences and differences."""
