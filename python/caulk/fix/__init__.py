"""Writes the candidate patches of `caulk fix`, with LibCST. The executable runs them, and judges them."""
