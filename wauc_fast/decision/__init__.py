"""From scores to decisions, and the comparison of models by what their decisions cost."""
