"""What every detector's loss is made of: matching, sums over the candidates, and the `Loss` that holds them."""
