"""How cost, memory and fairness hold up as a store grows."""
