# A writer that waited for a row which then left for another segment fails. It is never skipped.
setup { SELECT next_turn() }

session first
setup { BEGIN }
step move { UPDATE account SET home = far_home() WHERE id = own(1) RETURNING amount }
step move_by_scan { UPDATE account SET home = far_home() WHERE tag = own(1) }
step add { UPDATE account SET amount = amount + 10 WHERE id = own(1) }
step commit { COMMIT }
step rollback { ROLLBACK }

session second
step double { UPDATE account SET amount = amount * 2 WHERE id = own(1) }
step double_by_scan { UPDATE account SET amount = amount * 2 WHERE tag = own(1) }
step delete { DELETE FROM account WHERE id = own(1) }
step lock { SELECT amount FROM account WHERE id = own(1) FOR UPDATE }
step move_too { UPDATE account SET home = far_home(), amount = amount * 2 WHERE tag = own(1) }
step show { SELECT * FROM own_rows }

permutation move {double,double_by_scan,delete,lock,move_too} commit show
permutation move_by_scan {double,double_by_scan} {commit,rollback} show
permutation add move_too commit show
