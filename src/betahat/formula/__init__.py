"""Formula text -> terms -> a replayable design -> blocks of numbers."""
