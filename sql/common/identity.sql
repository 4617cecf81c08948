SELECT store, deployment FROM hotrow_identity
