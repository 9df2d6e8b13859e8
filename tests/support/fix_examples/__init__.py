"""An example for each rule of `caulk fix`, which test_rules.py runs after its prelude."""

from fix_examples import cycles, graphs, stored, system

EXAMPLES = graphs.EXAMPLES | cycles.EXAMPLES | stored.EXAMPLES | system.EXAMPLES
