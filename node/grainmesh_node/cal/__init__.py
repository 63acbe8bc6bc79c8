"""CAL, the query language of OMS: parsed, compiled to the plans of recall, and run."""
