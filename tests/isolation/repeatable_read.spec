# A writer fails if a transaction that its snapshot does not see has changed the row.
setup { SELECT next_turn() }

session first
setup { BEGIN }
step add { UPDATE account SET amount = amount + 10 WHERE id = own(1) }
step remove { DELETE FROM account WHERE id = own(1) }
step lock { SELECT amount FROM account WHERE id = own(1) FOR UPDATE }
step insert { INSERT INTO account VALUES (own(9), own(9), 1) }
step commit { COMMIT }
step rollback { ROLLBACK }

session second
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 }
step double { UPDATE account SET amount = amount * 2 WHERE id = own(1) }
step double_by_scan { UPDATE account SET amount = amount * 2 WHERE tag = own(1) }
step share { SELECT amount FROM account WHERE id = own(1) FOR SHARE }
step ignore { INSERT INTO account VALUES (own(9), own(9), 2) ON CONFLICT DO NOTHING }
step upsert { INSERT INTO account VALUES (own(9), own(9), 2) ON CONFLICT (id) DO UPDATE SET amount = 3 }
step end { COMMIT }
step show { SELECT * FROM own_rows }

permutation {add,remove} {double,double_by_scan,share} commit end show
permutation add commit {double,double_by_scan} end show
permutation add {double,double_by_scan} rollback end show
permutation lock double commit end show
permutation insert {ignore,upsert} commit end show
permutation insert rollback ignore ignore end show
