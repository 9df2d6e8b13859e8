"""caulk finds the line that keeps a PyTorch program's memory. The `caulk` command is its interface."""
