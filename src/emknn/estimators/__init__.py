"""The estimators, on scikit-learn's conventions."""
