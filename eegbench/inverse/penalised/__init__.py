"""The multiple-penalty model: its terms, and the choice of a solver for them."""
