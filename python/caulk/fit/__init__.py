"""Proposes the edits of `caulk fit`. The executable chooses among them, runs them and judges them."""
