"""One training loop for every kind of model, and what each kind gives it."""
