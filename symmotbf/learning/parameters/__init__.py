"""The numbers of a network whose structure and kinds of CPD are given."""
