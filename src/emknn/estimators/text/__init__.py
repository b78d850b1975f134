"""The method on raw strings."""

from emknn.estimators.text.classifier import TextClassifier
from emknn.estimators.text.vectorizer import TextVectorizer

__all__ = ["TextClassifier", "TextVectorizer"]
