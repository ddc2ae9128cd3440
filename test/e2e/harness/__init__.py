"""What the end-to-end tests share: programs, a float64 reference, and ways to run the tools."""
