"""What a query does to one value. Each entry holds its meaning in Python beside its form in MongoDB."""
