"""scikit-learn estimators that decide by cost."""
