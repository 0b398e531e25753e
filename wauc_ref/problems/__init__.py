"""The two bilevel problems, as pure functions of explicit state, with gradients per logit."""
