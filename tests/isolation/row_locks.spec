# Which row locks conflict, and what a locker that waited gets.
setup { SELECT next_turn() }

session first
setup { BEGIN }
step share { SELECT amount FROM account WHERE id = own(1) FOR SHARE }
step lock { SELECT amount FROM account WHERE tag = own(1) FOR UPDATE }
step add { UPDATE account SET amount = amount + 10 WHERE id = own(1) }
step drain { UPDATE account SET amount = 0 WHERE id = own(1) }
step commit { COMMIT }

session second
step share_too { SELECT amount FROM account WHERE id = own(1) FOR SHARE }
step lock_too { SELECT amount FROM account WHERE tag = own(1) AND amount > 0 FOR UPDATE }
step no_wait { SELECT amount FROM account WHERE id = own(1) FOR UPDATE NOWAIT }
step skip { SELECT amount FROM account WHERE id = own(1) FOR UPDATE SKIP LOCKED }
step double { UPDATE account SET amount = amount * 2 WHERE tag = own(1) }
step show { SELECT * FROM own_rows }

permutation {share,lock,add} {share_too,lock_too,no_wait,skip} commit
permutation drain lock_too commit
permutation {share,lock} double add commit show
