"""ATD, ATD-light and ATD-U. Equation numbers are those of the journal paper."""
