"""Evidence, planning, exact engines and samplers."""
