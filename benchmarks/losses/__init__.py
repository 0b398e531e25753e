"""Our losses against their rivals, each with the same budget of tuning."""
