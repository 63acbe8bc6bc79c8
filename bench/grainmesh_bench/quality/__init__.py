"""How often recall finds the right grain, and what that costs."""
