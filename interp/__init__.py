"""Step execution, step necessity and the internal signals that go with them."""
