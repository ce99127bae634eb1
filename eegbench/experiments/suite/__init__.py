"""The standard suite: fixed scenarios, on which any method is ranked beside stored scores."""
