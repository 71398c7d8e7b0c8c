# VACUUM seals hot rows and compacts stripes around writers, and loses none of their changes.
# A gated statement stops after it has taken its snapshot.
setup { SELECT next_turn() }

session first
step begin { BEGIN }
step add { UPDATE account SET amount = amount + 10 WHERE id = own(1) }
step close_gate { SELECT pg_advisory_xact_lock(own(0)) }
step commit { COMMIT }

session second
step double { UPDATE account SET amount = amount * 2 WHERE id = own(1) }
step gated_double { UPDATE account SET amount = amount * 2 WHERE id = own(1) AND (SELECT pass_gate()) }
step gated_scan { UPDATE account SET amount = amount * 2 WHERE tag = own(1) AND (SELECT pass_gate()) }
step gated_lock { SELECT amount FROM account WHERE id = own(1) AND (SELECT pass_gate()) FOR UPDATE }
step gated_read { SELECT amount FROM account WHERE id = own(1) AND (SELECT pass_gate()) }
step show { SELECT * FROM own_rows }

session upkeep
step churn { UPDATE account SET amount = amount + 1 WHERE id % 10 = 5 }
step vacuum { VACUUM account }
step vacuumed { }

# VACUUM may queue for a moment, so it always counts as waiting, and the step after it awaits it.
permutation churn begin add double vacuum(*) vacuumed commit vacuum(*) vacuumed show
permutation churn begin close_gate {gated_double,gated_scan,gated_lock,gated_read} vacuum(*) vacuumed commit show
permutation add begin close_gate {gated_double,gated_scan} vacuum(*) vacuumed commit show
