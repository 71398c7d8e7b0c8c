# A second writer waits for the first, then rechecks the row as the first left it.
setup { SELECT next_turn() }

session first
setup { BEGIN }
step add { UPDATE account SET amount = amount + 10 WHERE id = own(1) }
step add_by_scan { UPDATE account SET amount = amount + 10 WHERE tag = own(1) }
step add_again { UPDATE account SET amount = amount + 10 WHERE id = own(1) }
step drain { UPDATE account SET amount = 0 WHERE id = own(1) }
step remove { DELETE FROM account WHERE id = own(1) }
step savepoint { SAVEPOINT here }
step undo { ROLLBACK TO here }
step commit { COMMIT }
step rollback { ROLLBACK }

session second
step double { UPDATE account SET amount = amount * 2 WHERE id = own(1) AND amount > 0 RETURNING amount }
step double_by_scan { UPDATE account SET amount = amount * 2 WHERE tag IN (own(1), own(2)) AND amount > 0 }
step double_by_join {
    UPDATE account a SET amount = a.amount + b.amount FROM account b
    WHERE a.tag = own(1) AND b.tag = a.tag + 1 AND a.amount > 0 RETURNING a.amount
}
step delete { DELETE FROM account WHERE tag = own(1) AND amount > 0 RETURNING amount }
step merge {
    MERGE INTO account a USING (SELECT own(1) AS id) s ON a.id = s.id
    WHEN MATCHED AND amount = 0 THEN DELETE
    WHEN MATCHED THEN UPDATE SET amount = amount * 3
    WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.id, -1)
}
step change_twice {
    WITH changed AS (UPDATE account SET amount = 1 WHERE id = own(1) RETURNING id)
    UPDATE account SET amount = 2 FROM changed WHERE account.id = changed.id
}
step change_by_function {
    WITH changed AS (UPDATE account SET amount = 1 WHERE id = own(1)
                     RETURNING id, run('UPDATE account SET amount = 3 WHERE id = own(1)'))
    UPDATE account SET amount = 2 FROM changed WHERE account.id = changed.id
}
step remove_by_function {
    WITH changed AS (UPDATE account SET amount = 1 WHERE id = own(1)
                     RETURNING id, run('DELETE FROM account WHERE id = own(1)'))
    UPDATE account SET amount = 2 FROM changed WHERE account.id = changed.id
}
step show { SELECT * FROM own_rows }

permutation {add,drain,remove} {double,double_by_scan,double_by_join,delete,merge} commit show
permutation {add_by_scan,remove} {double,double_by_scan} rollback show
permutation add_by_scan add_again {double,double_by_scan} commit show
permutation add remove double commit show
permutation savepoint add double undo commit show
permutation {add,add_by_scan} {change_twice,change_by_function,remove_by_function} commit show
