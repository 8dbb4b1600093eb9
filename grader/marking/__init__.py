"""The local web application in which staff mark written answers and override automatic scores."""
