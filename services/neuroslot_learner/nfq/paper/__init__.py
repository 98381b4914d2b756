"""The paper's experiments and those that it left open, as `neuroslot reproduce` runs them."""
