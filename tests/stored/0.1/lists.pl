0.4::on(f(a)).
lit([X]) :- on(f(X)).
query(lit(_)).
