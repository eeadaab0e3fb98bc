"""The steps from shots to features. `_chain` runs them in order."""
