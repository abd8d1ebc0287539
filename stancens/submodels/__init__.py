"""One outcome with its rows, its family and the predictors of its parameters; and lists of them."""
