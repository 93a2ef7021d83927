"""`counterfactual`: what a policy that never ran would have earned."""
