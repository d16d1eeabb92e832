nn(net, [X], Y, [0, 1, 2]) :: digit(X, Y).
t(0.8)::counts.
total(A, B, floor(S)) :- digit(A, X), digit(B, Y), S is X + Y, counts.
total(_, _, true) :- \+ counts.
