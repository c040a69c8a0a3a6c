"""The few operations that the networks are made of. Engines differ only here."""
