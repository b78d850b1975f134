"""Arrays in, arrays out: check input once, choose the algorithm, run blocks on threads."""
