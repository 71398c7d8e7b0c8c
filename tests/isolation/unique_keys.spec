# Whoever may be inserting a duplicate waits to see what becomes of the other row.
setup { SELECT next_turn() }

session first
setup { BEGIN }
step insert { INSERT INTO account VALUES (own(1), own(1), 1), (own(9), own(9), 1) ON CONFLICT DO NOTHING }
step add { UPDATE account SET amount = amount + 10 WHERE id = own(1) }
step remove { DELETE FROM account WHERE id = own(1) }
step commit { COMMIT }
step rollback { ROLLBACK }

session second
step insert_new { INSERT INTO account VALUES (own(9), own(9), 2) }
step insert_old { INSERT INTO account VALUES (own(1), own(1), 2) }
step rekey { UPDATE account SET id = own(9) WHERE id = own(2) }
step ignore { INSERT INTO account VALUES (own(9), own(9), 2) ON CONFLICT DO NOTHING RETURNING amount }
step upsert_new {
    INSERT INTO account VALUES (own(9), own(9), 2)
    ON CONFLICT (id) DO UPDATE SET amount = account.amount + excluded.amount RETURNING amount
}
step upsert_old {
    INSERT INTO account VALUES (own(1), own(1), 2)
    ON CONFLICT (id) DO UPDATE SET amount = account.amount + excluded.amount RETURNING amount
}
step show { SELECT * FROM own_rows }

permutation insert {insert_new,rekey,ignore,upsert_new} {commit,rollback} show
permutation remove {insert_old,upsert_old} {commit,rollback} show
permutation add upsert_old commit show
