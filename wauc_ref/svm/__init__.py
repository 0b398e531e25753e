"""The SVM of "SVMpAUC-tight: A New Support Vector Method for Optimizing Partial AUC Based on a
Tight Convex Upper Bound" (Narasimhan and Agarwal)."""
