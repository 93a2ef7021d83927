"""The frame that every HTML report shares, and the parts that go into it."""
