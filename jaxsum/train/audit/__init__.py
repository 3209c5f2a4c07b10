"""Whether the order of steps helps to predict the labels of a dataset."""
