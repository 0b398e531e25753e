"""`ThresholdLoss`, and the ways in which it takes its means over a batch."""
