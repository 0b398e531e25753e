"""What is inside `CostSpaceClassifier`: columns, members, their blend, and the model file."""
