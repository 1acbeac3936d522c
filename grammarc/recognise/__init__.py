"""Whether a text is a sentence, and if it is not, where and why. No vocabulary is needed."""
