# Writers of different rows do not wait for each other, and nor do locks that do not conflict.
setup { SELECT next_turn() }

session first
setup { BEGIN }
step add { UPDATE account SET amount = amount + 10 WHERE id = own(1) }
step add_by_scan { UPDATE account SET amount = amount + 10 WHERE tag = own(1) }
step keep_key { SELECT amount FROM account WHERE id = own(1) FOR KEY SHARE }
step commit { COMMIT }

session second
step double_others { UPDATE account SET amount = amount * 2 WHERE tag BETWEEN own(2) AND own(7) }
step delete_other { DELETE FROM account WHERE id = own(2) }
step take_next {
    SELECT id - own(0) AS id FROM account WHERE tag >= own(1) ORDER BY id LIMIT 1
    FOR UPDATE SKIP LOCKED
}
step double { UPDATE account SET amount = amount * 2 WHERE id = own(1) }
step delete { DELETE FROM account WHERE id = own(1) }
step show { SELECT * FROM own_rows }

permutation {add,add_by_scan} double_others delete_other take_next commit show
permutation keep_key {double,delete} commit show
