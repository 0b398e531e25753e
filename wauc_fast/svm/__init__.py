"""SVMpAUC-tight (Narasimhan and Agarwal): a linear scorer for a range of false-positive rates."""
